// Which weights answer a request.
import { DEFAULT_ADAPTER, dashed, findAdapter, findVersion, listAdapters, parseReference } from "../store/adapters.ts";
import { aliasesOf, wasDeleted } from "../store/aliases.ts";
import type { Store } from "../store/store.ts";
import { CallError } from "../trace/errors.ts";
import type { Version } from "../trace/trace.ts";
import type { Model, TokenModel } from "./model.ts";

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
  const servesVersions = model.sampler.supports.has("versions");
  const named = targetNamed(store, model, requested);
  if (named && !servesVersions) {
    throw new CallError("invalid_request", `This engine cannot serve the adapter "${requested}".`, { param: "model" });
  }
  if (named) return named;
  if (requested !== served && wasDeleted(store, parseReference(requested).name)) {
    throw new CallError("not_found", `The adapter "${requested}" has been deleted.`, { param: "model" });
  }
  return servesVersions
    ? (targetNamed(store, model, served) ?? { model, adapter: parseReference(served).name })
    : { model };
}

function targetNamed(store: Store, model: TokenModel, reference: string): Target | undefined {
  const { name, number } = parseReference(reference);
  const adapter = findAdapter(store, name, model.name);
  if (!adapter) return undefined;
  const wanted = number ?? adapter.serving;
  const version = findVersion(store, `${adapter.name}@${wanted}`, model.name);
  if (version || wanted === 0) return { model, adapter: adapter.name, version };
  throw new CallError("not_found", `There is no version "${reference}".`, { param: "model" });
}

/** What a request's `model` can name, with the one that most callers want first. */
export function modelNames(store: Store, model: Model, served = DEFAULT_ADAPTER): string[] {
  if (model.kind === "relay" || !model.sampler.supports.has("versions")) return model.name ? [model.name] : [];
  const adapters = listAdapters(store).filter(({ baseModel }) => baseModel === model.name);
  return [
    ...new Set([served, ...adapters.flatMap(({ name }) => [name, ...aliasesOf(store, name).map(dashed)]), model.name]),
  ];
}
