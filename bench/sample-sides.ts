// Who samples in the sample benchmark. Each plays the same conversations, and never stops a reply early.
import { availableParallelism } from "node:os";
import { join } from "node:path";
import type { Sampler } from "../src/engines/sampler.ts";
import { PARSE_NOTHING } from "../src/engines/servers/llamacpp.ts";
import { startLlamaServer } from "../test/support/llama-server.ts";
import { askOracle } from "../test/support/python.ts";
import { type Precision, torchCommand } from "./engine-cases.ts";
import { withProgram, withScratch } from "./programs.ts";

export interface Work {
  system: number[];
  /** For each agent, what it is told before each of its replies. All are equally long. */
  inputs: number[][][];
  replyTokens: number;
  temperature: number;
}

/** Returns each agent's replies, joined. */
export type Play = (work: Work) => Promise<number[][]>;

export interface Peer {
  name: string;
  precision: Precision;
  play: Play;
}

interface Completion {
  tokens: number[];
  timings: { cache_n: number };
}

export const MOST_AGENTS = 8;
/** More than any conversation here. */
const CONTEXT_TOKENS = 1536;

function playEach(work: Work, reply: (prompt: number[], agent: number) => Promise<number[]>): Promise<number[][]> {
  return Promise.all(
    work.inputs.map(async (inputs, agent) => {
      const history = [...work.system];
      const replies: number[] = [];
      for (const input of inputs) {
        history.push(...input);
        const tokens = await reply(history, agent);
        history.push(...tokens);
        replies.push(...tokens);
      }
      return replies;
    }),
  );
}

export function playOn(sampler: Sampler): Play {
  return (work) =>
    playEach(work, async (prompt) => {
      const { replyTokens: maxTokens, temperature } = work;
      const request = { prompt: Uint32Array.from(prompt), maxTokens, temperature, topK: 0, topP: 1, minP: 0 };
      const tokens: number[] = [];
      for await (const event of sampler.sample({ ...request, stopTokens: [] })) {
        if (event.type === "tokens") tokens.push(...event.tokens);
      }
      return tokens;
    });
}

export function withTransformers<T>(folder: string, use: (peer: Peer) => Promise<T>): Promise<T> {
  return withProgram(torchCommand("sample.py", folder), async (program) => {
    const precision: Precision = JSON.parse(await program.nextLine());
    return use({ name: `transformers, ${precision}`, precision, play: (work) => program.ask(work) });
  });
}

/** Its slots can share one cache or have one each. Which is faster depends on the work, so `use` gets both in turn. */
export function withLlamaServers<T>(folder: string, use: (peer: Peer) => Promise<T>): Promise<T[]> {
  return withScratch(async (scratch) => {
    const out = join(scratch, "model.gguf");
    askOracle("to-gguf.py", [{ folder, out }]);
    const results: T[] = [];
    for (const cache of ["--kv-unified", "--no-kv-unified"]) {
      const slots = [
        "-np",
        String(MOST_AGENTS),
        "-c",
        String(MOST_AGENTS * CONTEXT_TOKENS),
        "--slot-save-path",
        scratch,
      ];
      // With a cache in RAM, it would move each idle slot out whenever another began a turn.
      const flags = ["-t", String(availableParallelism()), ...slots, cache, "--cache-ram", "0"];
      const server = await startLlamaServer(flags, out);
      try {
        results.push(await use({ name: `llama-server, fp32, ${cache}`, precision: "fp32", play: playAt(server.url) }));
      } finally {
        await server.stop();
      }
    }
    return results;
  });
}

function playAt(url: string): Play {
  async function post(path: string, request: object): Promise<unknown> {
    const response = await fetch(`${url}${path}`, { method: "POST", body: JSON.stringify(request) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  const plain = { samplers: ["temperature"], ignore_eos: true, return_tokens: true, chat_parser: PARSE_NOTHING };
  const complete = (request: object) => post("/completion", { ...plain, ...request }) as Promise<Completion>;

  /** Left to itself, each slot would read the system prompt. This reads it once, and copies it to the others. */
  async function share(system: number[], slots: number): Promise<void> {
    await complete({ prompt: system, n_predict: 1, id_slot: 0 });
    await post("/slots/0?action=save", { filename: "system" });
    for (let slot = 1; slot < slots; slot++) await post(`/slots/${slot}?action=restore`, { filename: "system" });
  }

  return async (work) => {
    const { system, inputs, replyTokens, temperature } = work;
    if (system.length > 0) await share(system, inputs.length);
    return playEach(work, async (prompt, slot) => {
      const { tokens, timings } = await complete({ prompt, n_predict: replyTokens, temperature, id_slot: slot });
      if (timings.cache_n < system.length) throw new Error("llama-server read the system prompt again.");
      return tokens;
    });
  };
}
