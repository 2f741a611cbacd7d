// llama-server has the adapters that it was started with, and can load no other. A file that `adapters export` wrote
// carries its version's fingerprint, which the server lists.
import { LRUCache } from "lru-cache";
import { CallError } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import { versionKey } from "../embedded/versions.ts";
import { withLocalWeights } from "../export/local-weights.ts";
import { fingerprintOf } from "../export/peft.ts";
import type { UpstreamServer } from "../upstream.ts";

/** A request's `lora`. It turns off the adapters that it leaves out, unless it is empty. */
export type LoraScales = { id: number; scale: number }[];

export const NO_ADAPTER: LoraScales = [{ id: 0, scale: 0 }];

const fingerprints = new LRUCache<string, string, Version>({
  max: 256,
  fetchMethod: (_key, _stale, { context: version }) => withLocalWeights(version, undefined, fingerprintOf),
});

export function listedAdapters(
  server: UpstreamServer,
  signal?: AbortSignal,
): Promise<{ id: number; task_name?: string }[]> {
  return server.json({ path: "/lora-adapters", signal });
}

/** It asks each time, since a server that has restarted may number its adapters differently. */
export async function scalesFor(server: UpstreamServer, version: Version, signal?: AbortSignal): Promise<LoraScales> {
  const fingerprint = await fingerprints.forceFetch(versionKey(version), { context: version });
  const found = (await listedAdapters(server, signal)).find(({ task_name }) => task_name === fingerprint);
  if (found) return [{ id: found.id, scale: 1 }];
  const reference = `${version.adapter}@${version.number}`;
  throw new CallError(
    "invalid_request",
    `The llama-server at ${server.url} was not started with ${reference}, and cannot load it while it runs. ` +
      `Run \`turnloom adapters export ${reference} --format gguf --out FILE\`, and restart the server with --lora FILE.`,
  );
}
