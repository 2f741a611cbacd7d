// From posting feedback to the first token of the next reply, beside the same update in warm transformers and PEFT.

import { openModel } from "../src/gateway/model.ts";
import { GENERAL_PROMPTS } from "../src/learn/general-prompts.ts";
import type { TrainableModel } from "../src/learn/sequences.ts";
import { exchangeOf, promptsFor } from "../src/learn/teacher-prompt.ts";
import type { BatchResult } from "../src/server/client/feedback-types.ts";
import { serveModel } from "../src/server/serve.ts";
import { findVersion } from "../src/store/adapters.ts";
import type { Store } from "../src/store/store.ts";
import { findCall } from "../src/store/traces.ts";
import { withStore } from "../src/store/with-store.ts";
import { type BenchModel, type Choice, casesOf, checkAgreement, modelsOf, torchCommand } from "./engine-cases.ts";
import { type Program, withProgram, withScratch } from "./programs.ts";
import { median, type Row } from "./row.ts";

const FEEDBACK = "Too long. Answer in one short sentence.";
const REPLY_TOKENS = 64;
/** One step of the papers' loss at CLaaS's settings, without our terms for small models. */
const TRAINING = {
  learning_rate: 3e-5,
  alpha: 0.5,
  is_clip: 5,
  max_grad_norm: 1,
  teacher_top_k: 100,
  teacher_reply_weight: 0,
  anchor_weight: 0,
  replay_weight: 0,
};
const QUESTIONS = ["How do bees make honey?", "Why is the sky blue?", "How does a lock work?", "What is a comet?"];
const NEXT_QUESTION = "What is a glacier?";

interface Case {
  systemTokens: number;
  replies: number;
  /** The peer's in each round. It is credited with its best size. */
  microBatches: number[];
}

const CASES: Record<string, Case> = {
  long: { systemTokens: 2000, replies: 4, microBatches: [1, 2] },
  short: { systemTokens: 0, replies: 1, microBatches: [1, 1, 1, 1, 1] },
};

interface Sides {
  model: TrainableModel;
  store: Store;
  url: string;
  peer: Program;
}

export async function run(choice: Choice = {}): Promise<Row[]> {
  const cases = casesOf(choice, CASES);
  const rows: Row[] = [];
  // The gate judges what a model says, so random weights are not among the defaults.
  for await (const model of modelsOf({ model: choice.model ?? "135m" })) rows.push(...(await rowsOn(model, cases)));
  return rows;
}

async function rowsOn({ label, folder }: BenchModel, cases: Case[]): Promise<Row[]> {
  const model = (await openModel({ model: folder })) as TrainableModel;
  return withScratch((home) =>
    withStore(home, async (store) => {
      const { url, close } = await serveModel(store, model);
      try {
        // This warms our side up, and gives both an adapter that is not zero.
        await giveFeedback(url, [await chat(url, undefined, NEXT_QUESTION, REPLY_TOKENS)]);
        return await withProgram(torchCommand("feedback.py", folder, headOf(store, model), home), async (peer) => {
          const sides = { model, store, url, peer };
          await round(sides, undefined, 1, 1);
          const rows: Row[] = [];
          for (const one of cases) rows.push(await compare(sides, label, one));
          return rows;
        });
      } finally {
        await close();
        await model.close();
      }
    }),
  );
}

async function compare(sides: Sides, label: string, { systemTokens, replies, microBatches }: Case): Promise<Row> {
  const system = systemTokens > 0 ? await systemPrompt(sides.model, systemTokens) : undefined;
  const rounds: { size: number; ours: number; theirs: number }[] = [];
  for (const size of microBatches) rounds.push({ size, ...(await round(sides, system, replies, size)) });
  const atSize = (size: number): number =>
    median(rounds.filter((one) => one.size === size).map(({ theirs }) => theirs));
  const best = microBatches.toSorted((a, b) => atSize(a) - atSize(b))[0]!;
  const ours = median(rounds.map(({ ours }) => ours));
  return {
    name: "feedback",
    case: `${label}, ${system ? `${replies} replies under a system prompt of ${systemTokens} tokens` : "one short chat"}`,
    peer: `transformers + PEFT, fp32, no gate, micro-batches of ${best}`,
    ours,
    theirs: atSize(best),
    unit: "s",
    ratio: atSize(best) / ours,
  };
}

/** Both sides start from the same weights and replies, and must find the same loss and gradient. */
async function round(
  { model, store, url, peer }: Sides,
  system: string | undefined,
  replies: number,
  microBatch: number,
): Promise<{ ours: number; theirs: number }> {
  const adapter = headOf(store, model);
  const ids = await Promise.all(
    QUESTIONS.slice(0, replies).map((question) => chat(url, system, question, REPLY_TOKENS)),
  );
  const start = performance.now();
  const { metadata } = (await giveFeedback(url, ids)).distill_result!;
  const next = findCall(store, await chat(url, system, NEXT_QUESTION, 1));
  const ours = (performance.now() - start) / 1000;

  const samples = ids.map(async (id) => {
    const { trace, call } = findCall(store, id);
    const { student, teacher, completion } = await promptsFor(model.renderer, trace, call, FEEDBACK);
    return {
      student: [...student],
      teacher: [...teacher],
      reply: [...completion],
      sampled: [...trace.nodes[call.node]!.logprobs],
    };
  });
  const prompt = [...exchangeOf(model.renderer, next.trace, next.call).student];
  const job = { adapter, samples: await Promise.all(samples), prompt, microBatch, ...TRAINING };
  const theirs = await peer.ask<{ seconds: number; total_loss: number; grad_norm: number }>(job);
  for (const measure of ["total_loss", "grad_norm"] as const) {
    checkAgreement(measure, metadata[measure]!, theirs[measure], 0.01);
  }
  return { ours, theirs: theirs.seconds };
}

function headOf(store: Store, model: TrainableModel): string {
  return findVersion(store, "default", model.name)!.folder;
}

async function systemPrompt({ renderer }: TrainableModel, tokens: number): Promise<string> {
  const notes = Array.from(
    { length: tokens },
    (_, at) => `Note ${at}: a user may ask "${GENERAL_PROMPTS[at % GENERAL_PROMPTS.length]}"`,
  );
  return renderer.tokenizer.decode((await renderer.encodeText(notes.join("\n"))).subarray(0, tokens));
}

async function post<Answer>(url: string, body: object): Promise<Answer> {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Answer;
}

async function chat(url: string, system: string | undefined, question: string, maxTokens: number): Promise<string> {
  const messages = [...(system ? [{ role: "system", content: system }] : []), { role: "user", content: question }];
  const request = { model: "default", messages, temperature: 0, max_tokens: maxTokens };
  return (await post<{ id: string }>(`${url}/v1/chat/completions`, request)).id;
}

async function giveFeedback(url: string, ids: string[]): Promise<BatchResult> {
  const requests = ids.map((id) => ({ lora_id: "default", id, feedback: FEEDBACK, training: TRAINING }));
  const result = await post<BatchResult>(`${url}/v1/feedback`, { requests });
  if (result.status !== "ok") throw new Error(`The update was ${result.status}: ${result.reason}`);
  return result;
}
