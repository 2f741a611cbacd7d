// All the checks on one example, under the model whose ids it has.
import type { Store } from "../../store/store.ts";
import { CallError, messageOf, UsageError } from "../../trace/errors.ts";
import type { Trace } from "../../trace/trace.ts";
import type { Example, TrainingRow } from "../training-data/example.ts";
import { preferenceRows, trainingRows } from "../training-data/rows.ts";
import { checkExample } from "./check-example.ts";
import type { EnvContext } from "./env-context.ts";
import type { Fault } from "./fault.ts";
import type { AuditedModel } from "./models.ts";
import { sourceFinding, teacherFaults } from "./stored-checks.ts";
import { definitionFindings } from "./tool-checks.ts";
import { replyFinding } from "./trace-checks.ts";

export interface Inspector {
  store: Store | undefined;
  fromFile: boolean;
  maxLength: number | undefined;
  modelFor(name?: string): Promise<AuditedModel>;
  note(reason: string): void;
}

interface Inspected {
  model?: AuditedModel;
  rows: TrainingRow[];
  faults: Fault[];
}

function recordedModel(example: Example): string | undefined {
  if (example.kind === "trace") return example.trace.nodes.find(({ model }) => model !== undefined)?.model;
  return example.kind === "tokens" ? example.model : undefined;
}

export async function rowsOf({ modelFor, note }: Inspector, example: Example): Promise<Inspected> {
  const { place } = example;
  const name = recordedModel(example);
  const model = await modelFor(name).catch((cause: unknown) => {
    throw name ? new UsageError(`${place} has ids of ${name}. ${messageOf(cause)}`, { cause }) : cause;
  });
  try {
    if (example.kind !== "preference") return { model, rows: await trainingRows(model, example), faults: [] };
    const { chosen, rejected } = await preferenceRows(model, example);
    return { model, rows: [chosen, rejected], faults: [] };
  } catch (error) {
    if (!(error instanceof UsageError && error.cause instanceof CallError)) throw error;
    if (example.kind !== "trace") {
      return { rows: [], faults: [{ place, kind: "unrenderable", message: error.cause.message }] };
    }
    // A relay's turn may hold an image, say. It is in order, although this model could not be trained on it.
    note("traces that this model cannot render");
    const findings = example.trace.nodes.flatMap(({ tools = [] }) => [...definitionFindings(tools)]);
    return { rows: [], faults: findings.map((finding) => ({ place, ...finding })) };
  }
}

export async function inspect(inspector: Inspector, example: Example, expected?: EnvContext[]): Promise<Inspected> {
  const { store, fromFile, maxLength, note } = inspector;
  const { model, rows, faults } = await rowsOf(inspector, example);
  if (example.kind === "trace") faults.push(...(await traceFaults(inspector, example.trace, example.place)));
  if (!model) return { rows, faults };

  // Recorded turns fitted the model that took them, whatever its configuration says.
  const mustFit = fromFile && (example.kind === "chat" || example.kind === "preference");
  const contextLength = maxLength ?? (mustFit ? model.contextLength : undefined);
  const ofRows = await checkExample(model, example, rows, { contextLength, expected });
  faults.push(
    ...ofRows.filter(({ kind, token }) => !faults.some((each) => each.kind === kind && each.token === token)),
  );
  if (example.kind === "tokens") {
    const finding = store && faults.length === 0 && sourceFinding(store, model.renderer.tokenizer, example);
    if (finding) faults.push({ place: example.place, ...finding });
    for (const { finishReason } of example.calls) if (finishReason === "length") note("replies cut off by a token cap");
  }
  if (rows.some((row) => dropsReasoning(model, row))) note("examples whose reasoning this template leaves out");
  return { model, rows, faults };
}

function dropsReasoning({ renderer }: AuditedModel, { rendered, replies, conversation, tokens }: TrainingRow): boolean {
  return replies.some(({ index, start, end }) => {
    const reasoning = rendered && conversation?.messages[index]?.reasoning?.trim();
    return reasoning && !renderer.tokenizer.decode(tokens.subarray(start, end)).includes(reasoning.normalize());
  });
}

async function traceFaults(
  { store, fromFile, modelFor, note }: Inspector,
  trace: Trace,
  place: string,
): Promise<Fault[]> {
  const faults: Fault[] = [];
  const models: (string | undefined)[] = [];
  const broken = new Set<number | undefined>();
  for (const [index, { parent, model, sampled, tokens, fork }] of trace.nodes.entries()) {
    const name = parent === undefined ? model : models[parent];
    models.push(name);
    if (fork) note(`forks: ${fork.cause}`);
    // Whatever is wrong with a turn is in the prompt of each turn after it too.
    if (broken.has(parent)) broken.add(index);
    if (!sampled || tokens.length === 0 || broken.has(index)) continue;
    if (name === undefined) note("replies with ids of no named model");
    const finding = name && (await replyFinding((await modelFor(name)).renderer, trace, index));
    if (!finding) continue;
    broken.add(index);
    faults.push({ place, ...finding });
  }
  for (const { finishReason } of trace.calls) if (finishReason === "length") note("replies cut off by a token cap");
  const name = models.find((each) => each !== undefined);
  if (!store || fromFile || !name) return faults;
  return [...faults, ...(await teacherFaults(store, (await modelFor(name)).renderer.tokenizer, trace))];
}
