// Which weights answer a request.
import { DEFAULT_ADAPTER, dashed, findAdapter, findVersion, listAdapters, parseReference } from "../store/adapters.ts";
import { aliasesOf, wasDeleted } from "../store/aliases.ts";
import { checkAdapterReach, reachesAdapter, tiedName } from "../store/reach.ts";
import type { Store } from "../store/store.ts";
import { CallError } from "../trace/errors.ts";
import { hasScope, type Permit, UNRESTRICTED } from "../trace/permit.ts";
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
 * none of them, and gets the adapter that is `served`, or the first that its key is tied to.
 */
export function chooseTarget(
  store: Store,
  model: Model,
  requested: string,
  served = DEFAULT_ADAPTER,
  permit = UNRESTRICTED,
): Target {
  if (model.kind === "relay" || requested === model.name) return { model };
  if (hasScope(permit, "admin")) return targetFor(store, model, requested, served);
  const { name } = parseReference(requested);
  // Before any error can tell what versions it has.
  if (findAdapter(store, name)) checkAdapterReach(store, permit, name);
  const target = targetFor(store, model, requested, tiedName(permit, name) ?? servedTo(store, permit, served));
  if (target.adapter !== undefined) checkAdapterReach(store, permit, target.adapter);
  return target;
}

/** A version that the server was started with holds for a key that is tied to its adapter too. */
function servedTo(store: Store, { adapters: [first] }: Permit, served: string): string {
  if (first === undefined) return served;
  const { name } = parseReference(served);
  return (findAdapter(store, name)?.name ?? name).toLowerCase() === first.toLowerCase() ? served : first;
}

function targetFor(store: Store, model: TokenModel, requested: string, served: string): Target {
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
export function modelNames(store: Store, model: Model, served = DEFAULT_ADAPTER, permit = UNRESTRICTED): string[] {
  if (model.kind === "relay" || !model.sampler.supports.has("versions")) return model.name ? [model.name] : [];
  const adapters = listAdapters(store).filter(({ baseModel }) => baseModel === model.name);
  const known = adapters.flatMap(({ name }) => [name, ...aliasesOf(store, name).map(dashed)]);
  const reached = [servedTo(store, permit, served), ...permit.adapters, ...known].filter((reference) =>
    reachesAdapter(store, permit, parseReference(reference).name),
  );
  return [...new Set([...reached, model.name])];
}
