// The ids of the next prompt after 100 tool rounds, beside transformers and the `renderers` package.
import { createHash } from "node:crypto";
import { writeMessage } from "../src/dialects/chat/messages.ts";
import { readRequest } from "../src/dialects/chat/request.ts";
import type { Conversation, Renderer } from "../src/render/renderer.ts";
import { joinTokens } from "../src/trace/graph.ts";
import type { Message } from "../src/trace/message.ts";
import { pythonIn } from "../test/support/python.ts";
import { REPLY, SYSTEM, TOOLS } from "./gateway-agent.ts";
import { type Command, type Program, verifiersCommand, withProgram, withScratch } from "./programs.ts";
import { replyText, writeQwen3Folder } from "./qwen3.ts";
import { realText } from "./real-text.ts";
import { median, type Row } from "./row.ts";

const TOOL_ROUNDS = 100;
/** After one that warms up. */
const ROUNDS = 5;
/** transformers takes so long that it gets only the first few of each round's prompts. */
const MOST_PROMPTS = { renderers: Infinity, transformers: 5 };
const text = realText(2);
const { tools } = readRequest(
  JSON.stringify({ model: "any", tools: TOOLS, messages: [{ role: "user", content: "" }] }),
).request;

type PeerName = keyof typeof MOST_PROMPTS;

/** One prompt for each of `additions`, which follow `history`. */
interface Job {
  history: Message[];
  additions: Message[][];
  /** The ids of the last prompt and of its completion, to bridge from. */
  previous?: [Uint32Array, Uint32Array];
}

interface Timed {
  seconds: number;
  digest: string;
}

const CASES: Record<string, (renderer: Renderer) => Promise<Job>> = {
  "the next turn, after a result of one line": (renderer) => nextTurn(renderer, 500, () => text.prose(1)),
  "the next turn, after a result of 40 lines": (renderer) => nextTurn(renderer, 100, () => text.code(40)),
  "the whole conversation, seen for the first time": async () => ({
    history: [],
    additions: [[...newHistory(), result(text.code(40))]],
  }),
};

export function run(): Promise<Row[]> {
  return withScratch(async (scratch) => {
    const model = writeQwen3Folder(scratch);
    const built = new URL("../dist/render/load-renderer.js", import.meta.url).href;
    const { loadRenderer }: typeof import("../src/render/load-renderer.ts") = await import(built);
    const renderer = await loadRenderer(model);
    const command = (name: PeerName, venv: string): Command => ({
      ...verifiersCommand("render.py", scratch, name, model),
      name,
      file: pythonIn(venv),
    });
    return withProgram(command("transformers", ".venv"), (transformers) =>
      withProgram(command("renderers", ".venv-renderers"), (renderers) =>
        compare(renderer, { transformers, renderers }),
      ),
    );
  });
}

let results = 0;

/** Numbered, so that no cache of encodings has met it. */
function result(content: string): Message {
  return { role: "tool", toolCallId: "call", content: `Result ${++results}:\n${content}` };
}

/** It ends with the last round's call. */
function newHistory(): Message[] {
  const history: Message[] = [
    { role: "system", content: SYSTEM },
    { role: "user", content: text.prose(4) },
  ];
  for (let round = 0; round < TOOL_ROUNDS; round++) {
    if (round > 0) history.push(result(text.code(40)));
    const toolCalls = [{ id: "call", ...REPLY.call }];
    history.push({ role: "assistant", reasoning: text.prose(3), content: REPLY.content, toolCalls });
  }
  return history;
}

function conversationOf(messages: Message[]): Conversation {
  return { messages, tools, variables: {}, now: 0 };
}

async function nextTurn(renderer: Renderer, prompts: number, output: () => string): Promise<Job> {
  const history = newHistory();
  const { tokens } = await renderer.render(conversationOf(history.slice(0, -1)));
  const completion = await renderer.tokenizer.encode(replyText({ ...REPLY, reasoning: history.at(-1)!.reasoning }));
  const additions = Array.from({ length: prompts }, () => [result(output())]);
  return { history, additions, previous: [tokens, completion] };
}

async function compare(renderer: Renderer, peers: Record<PeerName, Program>): Promise<Row[]> {
  const rows: Row[] = [];
  for (const [name, newJob] of Object.entries(CASES)) {
    const times = { ours: [] as Timed[], transformers: [] as Timed[], renderers: [] as Timed[] };
    const names = Object.keys(peers) as PeerName[];
    for (let round = 0; round <= ROUNDS; round++) {
      const job = await newJob(renderer);
      const ours = await renderAll(renderer, job);
      if (round > 0) times.ours.push(...ours);
      for (const peer of names) {
        const theirs = await peers[peer].ask<Timed[]>(forPeer(job, MOST_PROMPTS[peer]));
        if (theirs.some(({ digest }, at) => digest !== ours[at]!.digest)) {
          throw new Error(`For ${name}, ${peer} gave other ids than Turnloom.`);
        }
        if (round > 0) times[peer].push(...theirs);
      }
    }
    const ms = (side: keyof typeof times): number => 1000 * median(times[side].map(({ seconds }) => seconds));
    for (const peer of names) {
      const [ours, theirs] = [ms("ours"), ms(peer)];
      rows.push({ name: "render", case: name, peer, ours, theirs, unit: "ms", ratio: theirs / ours });
    }
  }
  return rows;
}

async function renderAll(renderer: Renderer, job: Job): Promise<Timed[]> {
  const timed: Timed[] = [];
  for (const added of job.additions) {
    const start = performance.now();
    const ids = await promptIds(renderer, job, added);
    const seconds = (performance.now() - start) / 1000;
    timed.push({ seconds, digest: createHash("sha256").update(ids).digest("hex") });
  }
  return timed;
}

async function promptIds(renderer: Renderer, { history, previous }: Job, added: Message[]): Promise<Uint32Array> {
  const conversation = conversationOf([...history, ...added]);
  if (!previous) return (await renderer.render(conversation)).tokens;
  const bridge = await renderer.bridge(conversation, { index: history.length - 1, tokens: previous[1] });
  if (bridge.kind === "declined") throw new Error(bridge.reason);
  return joinTokens([...previous, bridge.tokens]);
}

function forPeer({ history, additions, previous }: Job, count: number): object {
  return {
    tools: TOOLS,
    history: history.map(writeMessage),
    additions: additions.slice(0, count).map((added) => added.map(writeMessage)),
    previous: previous?.map((ids) => [...ids]),
  };
}
