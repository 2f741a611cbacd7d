// The engines that sample and train one token model. Each loads on demand.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Learner } from "../engines/learner.ts";
import type { Sampler } from "../engines/sampler.ts";
import type { Address } from "../engines/tinker/address.ts";
import type { Renderer } from "../render/renderer.ts";
import type { JsonObject } from "../trace/json.ts";
import type { EngineName, LearnerName, ModelChoice } from "./model-choice.ts";

interface FoundModel {
  folder: string;
  name: string;
  tokenizer: Renderer["tokenizer"];
}

interface Engines {
  sampler: Sampler;
  learner?: Learner;
  close(): Promise<void>;
}

export async function openEngines(
  engine: Exclude<EngineName, "openai" | "anthropic">,
  model: FoundModel,
  choice: ModelChoice,
): Promise<Engines> {
  const { urls = [], apiKey, routing, samplingMasks, learner, learnerUrl, sharedDir, sharedAs } = choice;
  if (engine === "embedded" || engine === "tinker") return openLearner(engine, { url: urls[0], apiKey }, model, choice);

  const [{ openTokenServer }, { learnerAddress }] = await Promise.all([
    import("../engines/servers/token-server.ts"),
    import("../engines/export/local-weights.ts"),
  ]);
  const sampler = await openTokenServer({
    engine,
    urls,
    apiKey,
    routing,
    samplingMasks,
    learnerUrl,
    sharedDir,
    sharedAs,
    model: model.name,
    tokenizer: model.tokenizer,
    config: await readConfig(model.folder),
    paired: learner !== undefined,
  });
  try {
    const trainer = learner && (await openLearner(learner, learnerAddress(learnerUrl), model, choice));
    return {
      sampler,
      learner: trainer?.learner,
      close: () => sampler.close().finally(() => trainer?.close()),
    };
  } catch (error) {
    await sampler.close();
    throw error;
  }
}

async function openLearner(
  engine: LearnerName,
  address: Address,
  { folder, name, tokenizer }: FoundModel,
  { device, onNotice }: ModelChoice,
): Promise<Engines> {
  let parts: Omit<Engines, "close">;
  if (engine === "embedded") {
    const { openEmbedded } = await import("../engines/embedded/embedded.ts");
    parts = await openEmbedded(folder, { baseModel: name, device });
  } else {
    const { openTinker } = await import("../engines/tinker/tinker.ts");
    parts = await openTinker({ ...address, model: name, config: await readConfig(folder), tokenizer, onNotice });
  }
  return { ...parts, close: () => parts.sampler.close() };
}

async function readConfig(folder: string): Promise<JsonObject> {
  return JSON.parse(await readFile(join(folder, "config.json"), "utf8"));
}
