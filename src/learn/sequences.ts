// Sampling and scoring outside any trace, for a teacher's own work.
import type { Learner, Query } from "../engines/learner.ts";
import type { SampleRequest } from "../engines/sampler.ts";
import type { Model, TokenModel } from "../gateway/model.ts";
import type { Conversation } from "../render/renderer.ts";
import { joinTokens } from "../trace/graph.ts";
import type { Message } from "../trace/message.ts";

export type TrainableModel = TokenModel & { learner: Learner };

export function canTrain(model: Model): model is TrainableModel {
  return model.kind === "tokens" && model.learner !== undefined;
}

/** Asks for the logprob of each token of `completion`. */
export function queryOf(prompt: Uint32Array, completion: Uint32Array): Query {
  return { tokens: joinTokens([prompt, completion]), positions: completion.map((_, at) => prompt.length + at) };
}

/** Thinking is off unless the model's variables turn it on, or it would fill a short reply. */
export function loneMessage({ renderer, variables }: TokenModel, content: string): Conversation {
  const withoutThinking = { ...renderer.variablesForEffort("none"), ...variables };
  return { messages: [{ role: "user", content }], tools: [], variables: withoutThinking, now: Date.now() };
}

export async function renderPrompt(model: TokenModel, content: string): Promise<Uint32Array> {
  return (await model.renderer.render(loneMessage(model, content))).tokens;
}

/** The ids of a reply that was not sampled, as the template writes them, with its stop token. */
export async function encodeReplyTo(
  { renderer }: TokenModel,
  content: string,
  conversation: Conversation,
): Promise<{ prompt: Uint32Array; reply: Uint32Array }> {
  const { tokens: prompt } = await renderer.render(conversation);
  const messages: Message[] = [...conversation.messages, { role: "assistant", content }];
  const { tokens, ends } = await renderer.render({ ...conversation, messages });
  // Some templates open a new reply in another way than they write a past one.
  const reply = prompt.every((token, at) => token === tokens[at])
    ? tokens.slice(prompt.length, ends.at(-1))
    : joinTokens([await renderer.encodeText(content), Uint32Array.of(renderer.stopTokens[0]!)]);
  return { prompt, reply };
}

type Sampling = Pick<SampleRequest, "prompt" | "maxTokens"> & Partial<SampleRequest>;

/** Greedy unless a temperature is given. It stops early once the text so far matches `until`. */
export async function complete(model: TokenModel, sampling: Sampling, until?: RegExp): Promise<Uint32Array> {
  const { stopTokens, tokenizer } = model.renderer;
  const request = { temperature: 0, topK: 0, topP: 1, minP: 0, stopTokens, stream: until !== undefined, ...sampling };
  // Top-p cuts off the tail too, if less well.
  const instead = model.sampler.lacksMinP && request.minP > 0 ? { minP: 0, topP: 1 - request.minP } : {};
  const sampled: number[] = [];
  for await (const event of model.sampler.sample({ ...request, ...instead })) {
    if (event.type === "end") break;
    for (const token of event.tokens) {
      sampled.push(token);
      if (until?.test(tokenizer.decode(sampled))) return Uint32Array.from(sampled);
    }
  }
  return Uint32Array.from(sampled);
}

export function isFinished({ renderer }: TokenModel, completion: Uint32Array): boolean {
  return renderer.stopTokens.includes(completion.at(-1) ?? -1);
}

/** Without its stop token. */
export function textOfCompletion(model: TokenModel, completion: Uint32Array): string {
  return model.renderer.tokenizer.decode(isFinished(model, completion) ? completion.subarray(0, -1) : completion);
}
