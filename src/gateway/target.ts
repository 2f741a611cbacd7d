// Which weights answer a request.
import { DEFAULT_ADAPTER, findVersion, listAdapters } from "../store/adapters.ts";
import type { Store } from "../store/store.ts";
import { CallError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import type { Model } from "./model.ts";

export interface Target {
  model: Model;
  /** The adapter that feedback on the reply will train. */
  adapter?: string;
  version?: Version;
}

/**
 * `requested` may name the base model, an adapter or a version. An unchanged agent names its usual model, which is
 * none of them, and gets the adapter that is `served`.
 */
export function chooseTarget(store: Store, model: Model, requested: string, served = DEFAULT_ADAPTER): Target {
  if (model.kind === "relay" || requested === model.name) return { model };
  const trainable = model.sampler.supports.has("versions");
  const named = findVersion(store, requested, model.name);
  if (named && !trainable) {
    throw new CallError("invalid_request", `This engine cannot serve the adapter "${requested}".`, { param: "model" });
  }
  if (named) return { model, adapter: named.adapter, version: named };
  if (requested.includes("@") && findVersion(store, adapterOf(requested), model.name)) {
    throw new CallError("not_found", `There is no version "${requested}".`, { param: "model" });
  }
  return trainable ? { model, adapter: adapterOf(served), version: findVersion(store, served, model.name) } : { model };
}

/** What a request's `model` can name, with the one that most callers want first. */
export function modelNames(store: Store, model: Model, served = DEFAULT_ADAPTER): string[] {
  if (model.kind === "relay" || !model.sampler.supports.has("versions")) return model.name ? [model.name] : [];
  const adapters = listAdapters(store).filter(({ baseModel }) => baseModel === model.name);
  return [...new Set([served, ...adapters.map(({ name }) => name), model.name])];
}

function adapterOf(reference: string): string {
  return reference.replace(/@\d+$/, "");
}
