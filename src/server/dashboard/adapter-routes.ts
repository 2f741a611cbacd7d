// An adapter's history, which version serves, and downloads.
import { Hono } from "hono";
import { z } from "zod";
import { type Adapter, findVersion } from "../../store/adapters.ts";
import {
  listVersions,
  pinVersion,
  requireAdapter,
  rollBack,
  unpinVersion,
  useVersion,
  type VersionWithFeedback,
  withFeedback,
} from "../../store/history.ts";
import type { Store } from "../../store/store.ts";
import { CallError, UsageError } from "../../trace/errors.ts";
import { jsonBody } from "../json-body.ts";
import { Offset, queryOf } from "./query-of.ts";

const PAGE = 50;

const VersionBody = z.strictObject({ version: z.int().min(0) });
const DownloadQuery = z.object({ format: z.enum(["peft", "gguf"]).default("peft") });

export interface AdapterHistory extends Adapter {
  /** Newest first. */
  versions: VersionWithFeedback[];
  next: number | null;
}

export function adapterRoutes(store: Store): Hono {
  const routes = new Hono();

  routes.get("/:name", (c) => {
    const { offset } = queryOf(c, Offset);
    const adapter = requireAdapter(store, c.req.param("name"));
    const all = listVersions(store, adapter.name);
    const versions = all.slice(offset, offset + PAGE).map((version) => withFeedback(store, version));
    const next = offset + PAGE < all.length ? offset + PAGE : null;
    return c.json({ ...adapter, versions, next } satisfies AdapterHistory);
  });

  routes.post("/:name/rollback", (c) => c.json(rollBack(store, c.req.param("name"))));
  routes.post("/:name/unpin", (c) => c.json(unpinVersion(store, c.req.param("name"))));
  for (const [action, change] of Object.entries({ use: useVersion, pin: pinVersion })) {
    routes.post(`/:name/${action}`, async (c) => {
      return c.json(change(store, c.req.param("name"), (await jsonBody(c, VersionBody)).version));
    });
  }

  routes.get("/:name/download/:version", async (c) => {
    const { format } = queryOf(c, DownloadQuery);
    const { name, baseModel } = requireAdapter(store, c.req.param("name"));
    const reference = `${name}@${c.req.param("version")}`;
    const version = findVersion(store, reference, baseModel);
    if (!version) throw new CallError("not_found", `There are no weights for "${reference}".`);
    const { adapterDownload } = await import("../../engines/export/download.ts");
    const { fileName, contentType, bytes } = await adapterDownload({ version, baseModel, format }).catch((error) => {
      throw error instanceof UsageError ? new CallError("invalid_request", error.message) : error;
    });
    const headers = { "content-type": contentType, "content-disposition": `attachment; filename="${fileName}"` };
    return c.body(bytes as Uint8Array<ArrayBuffer>, 200, headers);
  });

  return routes;
}
