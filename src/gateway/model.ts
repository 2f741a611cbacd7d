import type { Learner } from "../engines/learner.ts";
import type { Relay } from "../engines/relay.ts";
import type { Sampler } from "../engines/sampler.ts";
import type { Renderer } from "../render/renderer.ts";
import { UsageError } from "../trace/errors.ts";
import type { JsonObject } from "../trace/json.ts";
import { DEFAULT_MODEL, type ModelChoice } from "./model-choice.ts";
import { openEngines } from "./model-engines.ts";

/** A model that we render for, on an engine that takes and returns ids. */
export interface TokenModel {
  kind: "tokens";
  /** The base model: a hub id, or a folder's absolute path. */
  name: string;
  renderer: Renderer;
  sampler: Sampler;
  /** Absent where the engine cannot train. */
  learner?: Learner;
  variables: JsonObject;
  bridge: boolean;
  close(): Promise<void>;
}

/** A text API that we forward to. */
export interface RelayModel {
  kind: "relay";
  /** Absent where each request names its own. */
  name: string | undefined;
  relay: Relay;
  close(): Promise<void>;
}

export type Model = TokenModel | RelayModel;

/** Engines load on demand: a relay needs no tokenizer, and only the embedded engine needs ONNX Runtime. */
export async function openModel(choice: ModelChoice = {}): Promise<Model> {
  const { engine = "embedded", urls = [], apiKey, variables = {}, bridge = true } = choice;
  refuseUnusable(choice);
  if (engine === "openai" || engine === "anthropic") {
    const { openRelay } = await import("../engines/relay.ts");
    const relay = openRelay({ engine, urls, apiKey });
    return { kind: "relay", name: choice.model, relay, close: () => relay.close() };
  }

  const [{ isLocalModel, modelFolder }, { loadRenderer }, { checkArchitecture }] = await Promise.all([
    import("../engines/hub.ts"),
    import("../render/load-renderer.ts"),
    import("../engines/embedded/architecture.ts"),
  ]);
  const model = choice.model ?? DEFAULT_MODEL;
  const weights = (choice.learner ?? engine) === "embedded";
  const checkConfig = weights ? checkArchitecture : undefined;
  const folder = await modelFolder(model, { weights, checkConfig, onDownload: choice.onDownload });
  const name = isLocalModel(model) ? folder : model;
  const renderer = await loadRenderer(folder, { template: choice.template });
  const engines = await openEngines(engine, { folder, name, tokenizer: renderer.tokenizer }, choice);
  return { kind: "tokens", name, renderer, ...engines, variables, bridge };
}

function refuseUnusable(choice: ModelChoice): void {
  const { engine = "embedded", urls = [], variables = {} } = choice;
  const relayed = engine === "openai" || engine === "anthropic";
  if (engine === "embedded" && urls.length > 0) {
    throw new UsageError("--url needs an --engine that says what listens there, such as openai or vllm.");
  }
  if (engine === "tinker") {
    if (!choice.model) throw new UsageError("--engine tinker needs --model with the hub id or folder of what it runs.");
    if (urls.length > 1) throw new UsageError("--engine tinker takes one --url, since one server holds the weights.");
  } else if (engine !== "embedded" && !relayed && (!choice.model || urls.length === 0)) {
    throw new UsageError(`--engine ${engine} needs --url, and --model with the hub id or folder of what it serves.`);
  }
  if ((relayed || engine === "embedded" || engine === "tinker") && (choice.routing || choice.samplingMasks)) {
    throw new UsageError(`The ${engine} engine returns no expert routing or sampling masks; vllm and sglang do.`);
  }
  if (engine !== "vllm" && engine !== "sglang" && (choice.learner || choice.sharedDir || choice.sharedAs)) {
    throw new UsageError(
      "--learner, --shared-dir and --shared-as need --engine vllm or sglang, which can load versions.",
    );
  }
  if (choice.learnerUrl && choice.learner !== "tinker") throw new UsageError("--learner-url needs --learner tinker.");
  if (choice.device && (choice.learner ?? engine) !== "embedded") {
    throw new UsageError(`--device is for the embedded engine. The ${engine} engine computes on its own server.`);
  }
  if (relayed && (choice.template !== undefined || Object.keys(variables).length > 0)) {
    throw new UsageError("A relay renders no prompts, so it takes no template or template variables.");
  }
}
