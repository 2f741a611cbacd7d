// Holds 1,000 streams open through `turnloom serve` for ten minutes, and watches its errors and its memory.
// A stream that ends is followed at once by the next turn of its conversation, or by a new conversation.
import { once } from "node:events";
import { Agent, createServer, type IncomingMessage, request, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "../src/store/store.ts";
import { newId } from "../src/trace/ids.ts";
import { inCheckout, withProgram, withScratch } from "./programs.ts";
import { median, type Row } from "./row.ts";

const HELD = 1000;
/** More than are held, since at any moment some are between two calls. */
const STREAMS = 1100;
const MINUTES = Number(process.env.SOAK_MINUTES ?? 10);
/** A reply has this many words, a second apart. */
const WORDS = 20;
const TURNS = 2;
const PROMPT_CHARACTERS = 8000;
/** Quick calls that fill the server's caches, which are bounded, so that any growth after them is a leak. */
const WARM_UP = { calls: Math.round(1400 * MINUTES), callers: 50 };
const SAMPLE_MS = 5000;
/** Resident memory swings with the garbage that V8 lets pile up, so the heap's floor is the finer test. */
const MOST_GROWTH = { heap: 1.1, resident: 1.5 };

interface Tally {
  /** While it is true, no stream ends unless enough others are open. */
  holding: boolean;
  replies: number;
  errors: number;
}

interface Sample {
  open: number;
  resident: number;
  heap: number;
  cpu: number;
}

export async function run(): Promise<Row[]> {
  const tally = { holding: false, replies: 0, errors: 0 };
  const upstream = await drippingUpstream(tally);
  const engine = ["--engine", "openai", "--url", `http://127.0.0.1:${(upstream.address() as AddressInfo).port}`];
  try {
    return await withScratch(async (scratch) => {
      const home = join(scratch, "home");
      const args = [inCheckout("dist/cli/main.js"), "serve", "--port", "0", "--home", home, ...engine];
      const samples = await withProgram({ name: "turnloom serve", file: process.execPath, args }, async (server) =>
        soak(/http:\S+/.exec(await server.nextLine())![0], tally),
      );
      return rowsOf(samples, tally, storedReplies(home));
    });
  } finally {
    upstream.close();
  }
}

/** The model `quick` answers without the pauses. */
async function drippingUpstream(tally: Tally): Promise<Server> {
  let open = 0;
  const server = createServer(async (incoming, response) => {
    const quick = (await text(incoming)).includes('"model":"quick"');
    const head = { id: `chatcmpl-${newId()}`, object: "chat.completion.chunk", created: 1, model: "stub" };
    const frame = (delta: object, finish_reason: string | null): string =>
      `data: ${JSON.stringify({ ...head, choices: [{ index: 0, delta, finish_reason }] })}\n\n`;
    response.writeHead(200, { "content-type": "text/event-stream" });
    open += 1;
    for (let word = 0; word < WORDS; word++) {
      response.write(frame({ role: "assistant", content: `word${word} ` }, null));
      if (!quick) await sleep(1000);
    }
    while (tally.holding && open <= HELD) await sleep(1000);
    open -= 1;
    response.end(`${frame({}, "stop")}data: [DONE]\n\n`);
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  return server;
}

async function soak(url: string, tally: Tally): Promise<Sample[]> {
  const agent = new Agent({ keepAlive: true, maxFreeSockets: STREAMS });
  const reply = Array.from({ length: WORDS }, (_, word) => `word${word} `).join("");

  async function ask(model: string, messages: object[]): Promise<void> {
    // The official SDKs send this header, which makes the server keep each reply for a retry.
    const headers = { "content-type": "application/json", "x-stainless-retry-count": "0" };
    const sent = request(`${url}/v1/chat/completions`, { method: "POST", agent, headers });
    const [response] = await once(sent.end(JSON.stringify({ model, messages, stream: true })), "response");
    const body = await text(response as IncomingMessage);
    const said = Array.from(body.matchAll(/"content":"([^"]*)"/g), ([, word]) => word).join("");
    if (said !== reply || !body.endsWith("data: [DONE]\n\n")) throw new Error(`A stream ended: ${body.slice(-300)}`);
    tally.replies += 1;
  }

  async function converse(model: string, goOn: () => boolean): Promise<void> {
    for (let messages: object[] = []; goOn(); ) {
      messages.push({ role: "user", content: "".padEnd(PROMPT_CHARACTERS, `${newId()} `) });
      await ask(model, messages).catch((error) => {
        if (++tally.errors === 1) console.error(error);
        return sleep(1000);
      });
      messages = messages.length + 1 < 2 * TURNS ? [...messages, { role: "assistant", content: reply }] : [];
    }
  }

  const isCold = (): boolean => tally.replies + tally.errors < WARM_UP.calls;
  await Promise.all(Array.from({ length: WARM_UP.callers }, () => converse("quick", isCold)));
  tally.holding = true;
  const streams = Array.from({ length: STREAMS }, (_, index) =>
    sleep((1000 * WORDS * index) / STREAMS).then(() => converse("slow", () => tally.holding)),
  );
  do await sleep(1000 * WORDS);
  while (tally.errors === 0 && (await sampleOf(url)).open < (HELD + STREAMS) / 2);
  const samples = [await sampleOf(url)];
  for (const end = Date.now() + MINUTES * 60_000; Date.now() < end; ) {
    await sleep(SAMPLE_MS);
    const count = samples.push(await sampleOf(url));
    if (count % 12 === 0) console.error(JSON.stringify({ ...tally, ...samples.at(-1) }));
  }
  tally.holding = false;
  await Promise.all(streams);
  agent.destroy();
  return samples;
}

async function sampleOf(url: string): Promise<Sample> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  const read = (name: string): number => Number(RegExp(`^${name} (.+)$`, "m").exec(metrics)![1]);
  return {
    // Less this request.
    open: read("turnloom_http_open_requests") - 1,
    resident: read("process_resident_memory_bytes") / 1e6,
    heap: read("nodejs_heap_size_used_bytes") / 1e6,
    cpu: read("process_cpu_seconds_total"),
  };
}

function storedReplies(home: string): number {
  const store = openStore(home);
  try {
    return store.sql("SELECT count(*) AS count FROM calls WHERE data ->> 'node' IS NOT NULL").get().count;
  } finally {
    store.close();
  }
}

function rowsOf(samples: Sample[], { replies, errors }: Tally, stored: number): Row[] {
  // Long enough for each to hold a full garbage collection.
  const third = Math.ceil(samples.length / 3);
  const [first, last] = [samples.slice(0, third), samples.slice(-third)];
  const peak = (part: Sample[]): number => Math.max(...part.map(({ resident }) => resident));
  const floor = (part: Sample[]): number => Math.min(...part.map(({ heap }) => heap));
  const fewest = Math.min(...samples.map(({ open }) => open));
  const grew = floor(last) > MOST_GROWTH.heap * floor(first) || peak(last) > MOST_GROWTH.resident * peak(first);
  if (errors > 0 || fewest < HELD || stored !== replies || grew) process.exitCode = 1;
  const figures: [string, number, string][] = [
    ["open streams, median", median(samples.map(({ open }) => open)), "streams"],
    ["open streams, fewest", fewest, "streams"],
    ["replies, with the warm-up's", replies, "replies"],
    ["replies missing from the store", replies - stored, "replies"],
    ["errors", errors, "calls"],
    ["peak resident memory, first third", peak(first), "MB"],
    ["peak resident memory, last third", peak(last), "MB"],
    ["least heap in use, first third", floor(first), "MB"],
    ["least heap in use, last third", floor(last), "MB"],
    ["server's CPU time", samples.at(-1)!.cpu - samples[0]!.cpu, "s"],
  ];
  return figures.map(([name, ours, unit]) => ({
    name: "soak",
    case: name,
    peer: null,
    ours,
    theirs: null,
    unit,
    ratio: null,
  }));
}
