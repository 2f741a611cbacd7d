// Making, listing, exporting and deleting adapters, as CLaaS's clients do it.
import { join } from "node:path";
import { Hono } from "hono";
import { z } from "zod";
import { withScratchFolder } from "../../engines/scratch-folder.ts";
import { permitOf } from "../../gateway/http.ts";
import { canTrain, type TrainableModel } from "../../learn/sequences.ts";
import { firstShapeOf } from "../../learn/update.ts";
import { type Adapter, dashed, faultInAdapterName, findAdapter, findVersion } from "../../store/adapters.ts";
import { adapterIds, initAdapter, removeAlias } from "../../store/aliases.ts";
import { requireAdapter } from "../../store/history.ts";
import { deleteAdapter } from "../../store/pruning.ts";
import { reachesAdapter } from "../../store/reach.ts";
import type { Store } from "../../store/store.ts";
import { CallError } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import { LoraId } from "../feedback-wire.ts";
import { checked, jsonBody } from "../json-body.ts";
import type { Service } from "../service.ts";
import { UNPROCESSABLE } from "./errors.ts";

const PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] as const;

const Named = z.object({ lora_id: LoraId });
const InitBody = z.object({
  lora_id: LoraId.refine(
    (id) => /^[\w.:@+/ -]+$/.test(id) && !/\.\.|@\d+$/.test(id) && !faultInAdapterName(dashed(id)),
    'Use up to 80 letters, digits and the signs / . _ - : @ +, with a letter or digit at each end and no ".."',
  ),
  base_model: z.string().optional(),
  lora_r: z.int().min(4).max(128).default(32),
  lora_alpha: z.int().min(8).max(256).default(64),
  target_modules: z.array(z.enum(PROJECTIONS)).min(1).nullish(),
});

export function loraRoutes({ store, model }: Service): Hono {
  const routes = new Hono();

  function trainable(): TrainableModel {
    if (canTrain(model)) return model;
    throw new CallError("invalid_request", "This engine cannot train, so it makes no adapters.");
  }

  routes.post("/v1/lora/init", async (c) => {
    const { lora_id, base_model, lora_r, lora_alpha, target_modules } = await jsonBody(c, InitBody, UNPROCESSABLE);
    const { name } = trainable();
    if (base_model !== undefined && base_model !== name) {
      throw new CallError("unauthorized", `base_model must be ${name}, which this server runs.`, { status: 403 });
    }
    const shape = { rank: lora_r, alpha: lora_alpha, targets: target_modules ?? undefined };
    return c.json({ lora_id: initAdapter(store, lora_id, name, shape) });
  });

  routes.get("/v1/lora", (c) => {
    const prefix = (c.req.query("prefix") ?? "").replace(/^\/+/, "");
    const matching = adapterIds(store, model.name).filter((id) => id.startsWith(prefix));
    return c.json({ loras: matching.filter((id) => reachesAdapter(store, permitOf(c), id)) });
  });

  routes.delete("/v1/lora", async (c) => {
    const { lora_id } = checked(c.req.query(), Named, UNPROCESSABLE);
    if (lora_id.endsWith("-latest") && removeAlias(store, lora_id)) return c.json({ deleted: true });
    if (!findAdapter(store, lora_id, model.name)) return c.json({ deleted: false });
    await deleteAdapter(store, lora_id, canTrain(model) ? model.learner : undefined);
    return c.json({ deleted: true });
  });

  routes.get("/v1/lora/export", async (c) => {
    const adapter = requireAdapter(store, checked(c.req.query(), Named, UNPROCESSABLE).lora_id);
    const version = findVersion(store, adapter.name, adapter.baseModel);
    const zip = await (version ? zipOf(version, adapter) : zipOfUntrained(store, trainable(), adapter));
    const headers = {
      "content-type": "application/zip",
      "content-disposition": `attachment; filename="${adapter.name}.zip"`,
    };
    return new Response(zip, { headers });
  });

  return routes;
}

/** The files lie at the top of the archive, where CLaaS has them. */
async function zipOf(version: Version, { baseModel }: Adapter): Promise<Uint8Array<ArrayBuffer>> {
  const { peftZip } = await import("../../engines/export/download.ts");
  return peftZip({ version, baseModel });
}

/** Weights that change nothing yet. */
function zipOfUntrained(store: Store, { learner }: TrainableModel, adapter: Adapter): Promise<Uint8Array<ArrayBuffer>> {
  return withScratchFolder(async (scratch) => {
    const draft = await learner.open(firstShapeOf(store, adapter.name));
    const version = { adapter: adapter.name, number: 0, folder: join(scratch, "0") };
    try {
      await draft.save(version.folder);
      return await zipOf(version, adapter);
    } finally {
      await draft.close();
      await learner.discard?.(version);
    }
  });
}
