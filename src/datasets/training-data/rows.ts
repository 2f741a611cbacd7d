// Examples as rows of tokens with a mask.
import type { Conversation } from "../../render/renderer.ts";
import { CallError, UsageError } from "../../trace/errors.ts";
import type { Message } from "../../trace/message.ts";
import type { Trace } from "../../trace/trace.ts";
import { branchesOf, sampledRow } from "./branches.ts";
import type { ChatExample, Example, PreferenceExample, RenderingModel, TokenExample, TrainingRow } from "./example.ts";
import { renderTurns, type Turn } from "./render-turns.ts";

/** The rows to imitate. Each reply trains in one of them, and a preference gives its chosen side. */
export function trainingRows(model: RenderingModel, example: Example): Promise<TrainingRow[]> {
  return naming(example, async () => {
    switch (example.kind) {
      case "chat":
        return messageRows(model, example, example.messages, new Set(example.untrained));
      case "preference":
        return sideRows(model, example, example.chosen);
      case "trace":
        return traceRows(model, example.trace);
      case "tokens":
        return [tokenRow(model, example)];
    }
  });
}

/** Both rows begin with the same prompt, which bears no loss. */
export function preferenceRows(
  model: RenderingModel,
  example: PreferenceExample,
): Promise<{ chosen: TrainingRow; rejected: TrainingRow }> {
  const dated = { ...example, now: example.now ?? Date.now() };
  async function side(name: "chosen" | "rejected"): Promise<TrainingRow> {
    const [row, another] = await sideRows(model, dated, example[name]);
    if (row && !another) return row;
    const problem = row ? "has turns that this template cannot join into one sequence" : "has no assistant message";
    throw new CallError("invalid_request", `${name} ${problem}.`);
  }
  return naming(example, async () => ({ chosen: await side("chosen"), rejected: await side("rejected") }));
}

async function naming<Result>({ place }: Example, render: () => Promise<Result>): Promise<Result> {
  try {
    return await render();
  } catch (cause) {
    throw cause instanceof CallError ? new UsageError(`${place}: ${cause.message}`, { cause }) : cause;
  }
}

function sideRows(model: RenderingModel, example: PreferenceExample, side: Message[]): Promise<TrainingRow[]> {
  return messageRows(model, example, [...example.prompt, ...side], new Set(example.prompt.keys()));
}

function messageRows(
  model: RenderingModel,
  { tools, variables, now = Date.now() }: ChatExample | PreferenceExample,
  messages: Message[],
  untrained: ReadonlySet<number>,
): Promise<TrainingRow[]> {
  const conversation: Conversation = { messages, tools, variables: { ...model.variables, ...variables }, now };
  // A greeting that opens the conversation answers no prompt.
  const turns = messages.flatMap(({ role }, index): Turn[] =>
    role === "assistant" && index > 0 && !untrained.has(index) ? [{ index, trained: true }] : [],
  );
  return renderTurns(model, conversation, turns);
}

async function traceRows(model: RenderingModel, trace: Trace): Promise<TrainingRow[]> {
  const rows: TrainingRow[] = [];
  for (const branch of branchesOf(trace)) {
    const { conversation, turns, path } = branch;
    const recordedWith = path[0]!.model;
    const sampled = recordedWith === model.name ? sampledRow(branch) : undefined;
    // The variables of another model's trace were set for that model.
    const foreign = recordedWith !== undefined && recordedWith !== model.name;
    const variables = { ...model.variables, ...conversation.variables, ...(foreign && model.variables) };
    rows.push(...(sampled ? [sampled] : await renderTurns(model, { ...conversation, variables }, turns)));
  }
  return rows;
}

function tokenRow({ name }: RenderingModel, { model = name, tokens, mask }: TokenExample): TrainingRow {
  if (model === name) return { tokens, mask, rendered: false, replies: [] };
  throw new CallError("invalid_request", `these are token ids of ${model}, which mean nothing to ${name}.`);
}
