// Models without their weights: a tokenizer and a template, each loaded once.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseObject } from "../../dialects/json-text.ts";
import { isLocalModel, modelFolder } from "../../engines/hub.ts";
import { DEFAULT_MODEL, type ModelChoice } from "../../gateway/model-choice.ts";
import { loadRenderer } from "../../render/load-renderer.ts";
import type { RenderingModel } from "../training-data/example.ts";

export type AuditedModel = RenderingModel & { contextLength?: number };

export interface ModelOptions extends Pick<ModelChoice, "variables" | "template" | "bridge" | "onDownload"> {
  /** A hub id, a folder, or a model that is open already. Ids are always read with the model that they name. */
  model?: string | AuditedModel;
}

/** A function from a model's name to that model, or from nothing to the chosen one. */
export function modelLoader(options: ModelOptions): (name?: string) => Promise<AuditedModel> {
  const { model: chosen = DEFAULT_MODEL, variables = {}, template, bridge = true, onDownload } = options;
  const loaded = new Map<string, Promise<AuditedModel>>();
  if (typeof chosen === "object") loaded.set(chosen.name, Promise.resolve(chosen));

  async function load(model: string): Promise<AuditedModel> {
    const folder = await modelFolder(model, { weights: false, onDownload });
    const renderer = await loadRenderer(folder, { template });
    const config = parseObject(await readFile(join(folder, "config.json"), "utf8").catch(() => ""));
    const contextLength = Number(config?.max_position_embeddings) || undefined;
    return { name: isLocalModel(model) ? folder : model, renderer, variables, bridge, contextLength };
  }

  return (name = typeof chosen === "object" ? chosen.name : chosen) => {
    if (!loaded.has(name)) loaded.set(name, load(name));
    return loaded.get(name)!;
  };
}
