import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { openEmbedded } from "../../src/engines/embedded/embedded.ts";
import type { TrainableModel } from "../../src/learn/sequences.ts";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { writeTinyModel } from "./tiny-model.ts";
import { tinyId, writeTinyTokenizer } from "./tiny-tokenizer.ts";

/** Writes random weights and the tiny tokenizer, so that the folder can be given as `--model`. */
export async function writeTrainableModel(folder: string): Promise<string> {
  await writeTinyTokenizer(writeTinyModel(folder, { vocabSize: tinyId("</tool_call>") + 1 }));
  return folder;
}

/** Random weights on the embedded engine, with the tiny tokenizer. Await it at the top of a test file, to share it. */
export async function tinyTrainableModel(): Promise<TrainableModel> {
  const folder = await writeTrainableModel(mkdtempSync(join(tmpdir(), "turnloom-")));
  const renderer = await loadRenderer(folder);
  const { sampler, learner } = await openEmbedded(folder, { threads: 1 });
  afterAll(async () => {
    await sampler.close();
    rmSync(folder, { recursive: true, force: true });
  });
  return {
    kind: "tokens",
    name: "tiny",
    renderer,
    sampler,
    learner,
    variables: {},
    bridge: true,
    close: async () => {},
  };
}
