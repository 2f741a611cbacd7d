// Bytes on disk for the same groups of rollouts with their tokens, beside verifiers' traces.jsonl.
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { gzipSync } from "node:zlib";
import { createGateway } from "../src/gateway/gateway.ts";
import { type Model, openModel } from "../src/gateway/model.ts";
import { loadRenderer } from "../src/render/load-renderer.ts";
import { indexSlice } from "../src/server/dashboard/text-index.ts";
import type { Store } from "../src/store/store.ts";
import { withStore } from "../src/store/with-store.ts";
import { tokensOf } from "../src/trace/graph.ts";
import { newId } from "../src/trace/ids.ts";
import type { Trace } from "../src/trace/trace.ts";
import { listTraces } from "../test/support/traces.ts";
import type { Seat } from "./gateway-agent.ts";
import { type Server, withVerifiers } from "./gateway-servers.ts";
import { withScratch } from "./programs.ts";
import { writeQwen3Folder } from "./qwen3.ts";
import { httpResponse, openConnection, withStub } from "./raw-http.ts";
import type { Row } from "./row.ts";
import { GROUP_SIZE, type Group, type ScriptedTurn, scriptGroups, WORKLOADS } from "./store-rollouts.ts";
import { generated, STUB_MODEL, vllmStub } from "./stub-models.ts";

const GROUPS = 32;
/** verifiers rounds the logprobs in its file to four decimals. Ours are stored exactly. */
const ROUNDING = 0.51e-4;

/** A node in traces.jsonl. */
interface TheirNode {
  message: { content?: string; reasoning_content?: string };
  token_ids: number[];
  logprobs: number[];
}

/** What the stub samples next. Calls are made one at a time. */
let due: ScriptedTurn | undefined;

export function run(): Promise<Row[]> {
  return withScratch(async (scratch) => {
    const folder = writeQwen3Folder(scratch);
    const { tokenizer } = await loadRenderer(folder);
    const atStart = vllmStub(tokenizer, [...(await tokenizer.encode("Ready.<|im_end|>"))]);
    const respond: typeof atStart = (path, body) =>
      due && path.endsWith("/generate") ? httpResponse(generated(due.ids, due.logprobs)) : atStart(path, body);
    return withStub(respond, async (stubUrl) => {
      const model = await openModel({ engine: "vllm", urls: [stubUrl], model: folder });
      try {
        const rows: Row[] = [];
        for (const workload of Object.keys(WORKLOADS)) {
          const groups = await scriptGroups(workload, GROUPS, tokenizer);
          const [home, saveTo] = [join(scratch, newId()), join(scratch, newId())];
          mkdirSync(saveTo);
          await withStore(home, (store) => recordOurs(store, model, groups));
          await withVerifiers({ scratch, stubUrl, model: folder, saveTo }, (server) => recordTheirs(server, groups));
          rows.push(...(await compare(workload, groups, home, readFileSync(join(saveTo, "traces.jsonl")))));
        }
        return rows;
      } finally {
        await model.close();
      }
    });
  });
}

/** A group's rollouts take their turns side by side, as they do in training. */
async function playGroup(port: number, seats: Seat[], { messages, tools, rollouts }: Group): Promise<void> {
  const connection = await openConnection(port);
  const histories = seats.map(() => [...messages]);
  for (let turn = 0; rollouts.some((turns) => turn < turns.length); turn++) {
    for (const [index, { path, key }] of seats.entries()) {
      due = rollouts[index]![turn];
      if (!due) continue;
      const history = histories[index]!;
      const body = Buffer.from(JSON.stringify({ model: STUB_MODEL, max_tokens: 8192, tools, messages: history }));
      const { message } = JSON.parse(await connection.post(path, key, [body])).choices[0];
      if (due.result)
        history.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: due.result });
    }
  }
  connection.close();
}

async function recordOurs(store: Store, model: Model, groups: Group[]): Promise<void> {
  const gateway = createGateway({ store, model });
  const { url, close } = await gateway.listen();
  const run = newId();
  try {
    for (const [index, group] of groups.entries()) {
      const info = { run, task: String(index), group: newId() };
      const rollouts = group.rollouts.map(() => gateway.openRollout({ info: { ...info, episode: newId() } }));
      const seats = rollouts.map(({ key }) => ({ path: "/v1/chat/completions", key }));
      await playGroup(Number(new URL(url).port), seats, group);
      for (const rollout of rollouts) await rollout.close();
    }
  } finally {
    await close();
  }
}

async function recordTheirs(server: Server, groups: Group[]): Promise<void> {
  for (const group of groups) {
    await playGroup(server.port, await server.open(GROUP_SIZE), group);
    await server.collect();
  }
}

async function compare(workload: string, groups: Group[], home: string, jsonl: Buffer): Promise<Row[]> {
  const recorded = bytesIn(home);
  await withStore(home, async (store) => {
    const scripts = groups.flatMap(({ rollouts }) => rollouts);
    const [ours, lines] = [listTraces(store), jsonl.toString().trimEnd().split("\n")];
    for (const [at, turns] of scripts.entries()) checkSame(turns, ours[at]!, JSON.parse(lines[at]!).traces[0].nodes);
    while (await indexSlice(store));
  });
  function row(label: string, peer: string, ours: number, theirs: number): Row {
    return {
      name: "store",
      case: label,
      peer,
      ours: ours / 1e6,
      theirs: theirs / 1e6,
      unit: "MB",
      ratio: theirs / ours,
    };
  }
  return [
    row(workload, "verifiers' traces.jsonl", recorded, jsonl.length),
    row(`${workload}, with our search index`, "verifiers' traces.jsonl", bytesIn(home), jsonl.length),
    row(workload, "verifiers' traces.jsonl, gzipped afterwards", recorded, gzipSync(jsonl).length),
  ];
}

function bytesIn(folder: string): number {
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => statSync(join(folder, name)));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
}

/** Both are read back from the disk. */
function checkSame(turns: ScriptedTurn[], { nodes }: Trace, theirs: TheirNode[]): void {
  const sampled = turns.flatMap(({ logprobs }) => logprobs);
  const rounded = theirs.flatMap(({ logprobs }) => logprobs);
  const pairs = {
    tokens: [[...tokensOf(nodes)], theirs.flatMap(({ token_ids }) => token_ids)],
    texts: [
      nodes.map(({ message }) => [message.content, message.reasoning?.trim()]),
      theirs.map(({ message }) => [message.content, message.reasoning_content?.trim()]),
    ],
    "exact logprobs": [nodes.flatMap(({ logprobs }) => [...logprobs]), sampled],
    "rounded logprobs": [
      rounded.map((value, at) => Math.abs(value - sampled[at]!) < ROUNDING),
      sampled.map(() => true),
    ],
  };
  for (const [what, [one, other]] of Object.entries(pairs)) {
    if (!isDeepStrictEqual(one, other)) throw new Error(`A rollout's ${what} differ.`);
  }
}
