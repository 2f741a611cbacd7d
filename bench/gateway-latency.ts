// The latency that a relay adds to long prompts, beside Portkey's gateway. Only ours records.
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { loadRenderer } from "../src/render/load-renderer.ts";
import { openStore } from "../src/store/store.ts";
import { SYSTEM, TOOLS } from "./gateway-agent.ts";
import { withTurnloom } from "./gateway-servers.ts";
import { inCheckout, withProgram, withScratch } from "./programs.ts";
import { writeQwen3Folder } from "./qwen3.ts";
import { type Connection, openConnection, withStub } from "./raw-http.ts";
import { realText } from "./real-text.ts";
import { percentile, type Row } from "./row.ts";
import { chatResponse, chatStream, STUB_MODEL } from "./stub-models.ts";

const [LEAST_TOKENS, MOST_TOKENS] = [10_000, 50_000];
const CALLS = { warmUp: 100, timed: 500 };
const PASSAGES = 200;
const text = realText(1);
const ANSWER = text.prose(3);

interface Passage {
  content: string;
  tokens: number;
}

interface Sample {
  stream: boolean;
  ours: number;
  theirs: number;
}

type Prompts = Generator<object[], never>;
type Routes = Record<"direct" | "ours" | "theirs", Connection>;

/** What the stub is to answer next, and the last body that it got. */
const stub = { response: "", received: (): string => "" };

export function run(): Promise<Row[]> {
  return withScratch(async (scratch) => {
    const { tokenizer } = await loadRenderer(writeQwen3Folder(scratch));
    const passages: Passage[] = [];
    while (passages.length < PASSAGES) {
      const content = text.code(text.between(20, 120));
      passages.push({ content, tokens: (await tokenizer.encode(content)).length });
    }
    const pick = (): Passage => passages[text.between(0, PASSAGES - 1)]!;
    const cases = { "a growing conversation": conversations(pick), "a new document each call": documents(pick) };
    const rows: Row[] = [];
    await withRoutes(scratch, async (routes) => {
      for (const [name, prompts] of Object.entries(cases)) {
        await play(routes, prompts, CALLS.warmUp);
        rows.push(...rowsOf(name, await play(routes, prompts, CALLS.timed)));
      }
    });
    checkRecorded(join(scratch, "home"), Object.keys(cases).length * (CALLS.warmUp + CALLS.timed));
    return rows;
  });
}

/** One message of at least this many tokens, which no gateway has seen. */
function pile(pick: () => Passage, least: number): Passage {
  const piled = { content: `Case ${text.random()}.`, tokens: 0 };
  while (piled.tokens < least) {
    const { content, tokens } = pick();
    piled.content += `\n\n${content}`;
    piled.tokens += tokens;
  }
  return piled;
}

function opening({ content }: Passage): object[] {
  return [
    { role: "system", content: SYSTEM },
    { role: "user", content },
  ];
}

/** Each grows from the least tokens to the most, by a reply and a passage a turn. */
function* conversations(pick: () => Passage): Prompts {
  for (;;) {
    const first = pile(pick, LEAST_TOKENS);
    const messages = opening(first);
    for (let { tokens } = first; tokens < MOST_TOKENS; ) {
      yield messages;
      const next = pile(pick, 1);
      messages.push({ role: "assistant", content: ANSWER }, { role: "user", content: next.content });
      tokens += next.tokens;
    }
  }
}

/** The worst case for a gateway that records: all of every prompt is new. */
function* documents(pick: () => Passage): Prompts {
  for (;;) yield opening(pile(pick, text.between(LEAST_TOKENS, MOST_TOKENS)));
}

function withRoutes(scratch: string, use: (routes: Routes) => Promise<void>): Promise<void> {
  function respond(_path: string, body: () => string): string {
    stub.received = body;
    return stub.response;
  }
  return withStub(respond, (stubUrl) =>
    withTurnloom({ scratch, stubUrl }, (turnloom) =>
      withPortkey(async (portkeyPort) => {
        const toStub = `x-portkey-provider: openai\r\nx-portkey-custom-host: ${stubUrl}/v1\r\n`;
        const routes = {
          direct: await openConnection(Number(new URL(stubUrl).port)),
          ours: await openConnection(turnloom.port),
          theirs: await openConnection(portkeyPort, toStub),
        };
        try {
          await use(routes);
        } finally {
          for (const connection of Object.values(routes)) connection.close();
        }
      }),
    ),
  );
}

/** Without its log viewer. It inherits no variable, so it knows of no cache, proxy or account. */
function withPortkey(use: (port: number) => Promise<void>): Promise<void> {
  const folder = inCheckout("bench/peers/portkey");
  const script = join(folder, "node_modules/@portkey-ai/gateway/build/start-server.js");
  const args = ["--import", join(folder, "loopback.mjs"), script, "--headless"];
  const command = { name: "Portkey", file: process.execPath, args, env: { NODE_ENV: "production" } };
  return withProgram(command, async ({ nextLine }) => {
    for (;;) {
      const port = /^port (\d+)$/.exec(await nextLine())?.[1];
      if (port) return use(Number(port));
    }
  });
}

/** One call at a time. Each goes straight to the stub too, and that time is taken off both. */
async function play(routes: Routes, prompts: Prompts, calls: number): Promise<Sample[]> {
  const samples: Sample[] = [];
  for (let call = 0; call < calls; call++) {
    const stream = call % 2 === 1;
    const streaming = stream && { stream, stream_options: { include_usage: true } };
    const request = { model: STUB_MODEL, tools: TOOLS, messages: prompts.next().value, ...streaming };
    const body = [Buffer.from(JSON.stringify(request))];
    stub.response = stream ? chatStream(ANSWER) : chatResponse({ content: ANSWER });
    const ms = { direct: 0, ours: 0, theirs: 0 };
    // Whichever goes second may find the first still tidying up.
    const order = call % 4 < 2 ? (["direct", "ours", "theirs"] as const) : (["direct", "theirs", "ours"] as const);
    for (const side of order) {
      stub.received = () => "null";
      const start = performance.now();
      const reply = await routes[side].post("/v1/chat/completions", "any", body);
      ms[side] = performance.now() - start;
      if (!isDeepStrictEqual(JSON.parse(stub.received()), request)) throw new Error(`The request changed (${side}).`);
      if (contentOf(reply, stream) !== ANSWER) throw new Error(`This is not the stub's reply (${side}): ${reply}`);
    }
    samples.push({ stream, ours: ms.ours - ms.direct, theirs: ms.theirs - ms.direct });
  }
  return samples;
}

function contentOf(reply: string, stream: boolean): string {
  if (!stream) return JSON.parse(reply).choices[0].message.content;
  const chunks = [...reply.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data!));
  return chunks.map(({ choices }) => choices[0]?.delta.content ?? "").join("");
}

/** Portkey sleeps for 25 ms before a stream's first chunk, so the unstreamed calls are also shown alone. */
function rowsOf(name: string, samples: Sample[]): Row[] {
  const sets = { "half streamed": samples, unstreamed: samples.filter(({ stream }) => !stream) };
  return Object.entries(sets).flatMap(([set, chosen]) =>
    [50, 99].map((rank): Row => {
      const added = (side: "ours" | "theirs"): number =>
        percentile(
          chosen.map((sample) => sample[side]),
          rank / 100,
        );
      const [ours, theirs] = [added("ours"), added("theirs")];
      const label = `${name}, ${set}, p${rank}`;
      return { name: "gateway", case: label, peer: "Portkey", ours, theirs, unit: "ms added", ratio: theirs / ours };
    }),
  );
}

function checkRecorded(home: string, calls: number): void {
  const store = openStore(home);
  const { count } = store.sql("SELECT count(*) AS count FROM calls").get();
  store.close();
  if (count !== calls) throw new Error(`Of ${calls} calls, ${count} were recorded.`);
}
