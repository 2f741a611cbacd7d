// Which adapter a piece of feedback goes to, and whether it is trained on or only stored.
import type { Model } from "../../gateway/model.ts";
import { DEFAULT_ADAPTER, findAdapter, parseReference } from "../../store/adapters.ts";
import { wasDeleted } from "../../store/aliases.ts";
import type { Feedback, Outcome, Signal } from "../../store/feedback.ts";
import { checkAdapterReach, reachesAdapter } from "../../store/reach.ts";
import type { Store } from "../../store/store.ts";
import type { FoundCall } from "../../store/traces.ts";
import { CallError } from "../../trace/errors.ts";
import { pathTo } from "../../trace/graph.ts";
import { canTrain } from "../sequences.ts";
import { adapterOfCall, type Giver } from "./find-reply.ts";
import { OPTIONAL_SIGNALS, type OptionalSignal } from "./settings.ts";

export interface Intake {
  store: Store;
  model: Model;
  /** False stores feedback and never changes weights. */
  learn: boolean;
  /** Which of the signals that are always stored are trained on too. */
  learnFrom?: readonly OptionalSignal[];
  /** `NAME` or `NAME@VERSION`: besides `default`, the one adapter that feedback may start again once it is deleted. */
  servedAdapter?: string;
}

/** A reward or a next message is a by-product of another request, which must not fail on its account. */
export function isByProduct({ kind }: Signal): boolean {
  return kind === "reward" || kind === "next_message";
}

export function placeOf(
  intake: Intake,
  { adapter, user, permit }: Giver,
  found: FoundCall | CallError,
  signal: Signal,
): Outcome & Pick<Feedback, "trace" | "call" | "baseModel" | "adapter" | "user"> {
  const usual = permit.adapters[0] ?? DEFAULT_ADAPTER;
  if (found instanceof CallError) {
    return { status: "failed", reason: found.message, trace: "", call: "", adapter: adapter ?? usual, user };
  }
  const { trace, call } = found;
  const baseModel = pathTo(trace, call.node)[0]!.model;
  const target = adapter ?? adapterOfCall(call) ?? usual;
  if (!isByProduct(signal)) checkAdapterReach(intake.store, permit, target);
  const untied = reachesAdapter(intake.store, permit, target)
    ? undefined
    : `This key is not tied to the adapter "${target}".`;
  const reason = untied ?? whyUntrained(intake, found, baseModel, signal) ?? whyClosed(intake, target);
  return {
    ...(reason ? { status: "stored", reason } : { status: "pending" }),
    trace: trace.info.id,
    call: call.id,
    baseModel,
    adapter: target,
    user: user ?? trace.info.owner,
  };
}

function whyUntrained(
  { model, learn, learnFrom = [] }: Intake,
  { trace, call }: FoundCall,
  baseModel: string | undefined,
  { kind }: Signal,
): string | undefined {
  if (!learn) return "This server was started with --no-learn.";
  if (!canTrain(model)) return "This engine cannot train.";
  const optional = OPTIONAL_SIGNALS.find((signal) => signal === kind);
  if (optional && !learnFrom.includes(optional)) return `This server was started without --learn-from ${kind}.`;
  if (trace.nodes[call.node]!.logprobs.length === 0) return "The reply has no sampled tokens on record.";
  if (baseModel !== model.name) return `The reply came from ${baseModel}, and this server runs ${model.name}.`;
  return undefined;
}

function whyClosed({ store, servedAdapter = DEFAULT_ADAPTER }: Intake, adapter: string): string | undefined {
  const isServed = adapter === parseReference(servedAdapter).name || adapter === DEFAULT_ADAPTER;
  if (isServed || findAdapter(store, adapter) || !wasDeleted(store, adapter)) return undefined;
  return `The adapter "${adapter}" has been deleted.`;
}
