// Apart from `model.ts` so that the command line can name these without loading an engine.
import type { Device } from "../engines/embedded/devices.ts";
import type { DownloadProgress } from "../engines/hub.ts";
import type { JsonObject } from "../trace/json.ts";

export const DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

export const ENGINES = ["embedded", "tinker", "vllm", "sglang", "llamacpp", "openai", "anthropic"] as const;

export type EngineName = (typeof ENGINES)[number];

export const LEARNERS = ["embedded", "tinker"] as const;

export type LearnerName = (typeof LEARNERS)[number];

export interface ModelChoice {
  /** A hub id or a folder. For a relay it replaces the model that each request names. */
  model?: string;
  engine?: EngineName;
  /** Several spread the load, and a trace stays with one. */
  urls?: readonly string[];
  /** For the servers at `urls`. It is never stored. */
  apiKey?: string;
  /** Where the embedded engine computes. The default is the CPU. */
  device?: Device;
  /** The engine that trains, while vLLM or SGLang samples. */
  learner?: LearnerName;
  /** That learner's Tinker server. Its key comes from TURNLOOM_LEARNER_KEY. */
  learnerUrl?: string;
  /** Where to put adapters for vLLM or SGLang to read, and that folder's path on the server. */
  sharedDir?: string;
  sharedAs?: string;
  /** Template variables for every request, such as `enable_thinking`. A request's own win. */
  variables?: JsonObject;
  /** A Jinja source to use instead of the model's chat template. */
  template?: string;
  /**
   * True, the default, appends each turn to the sampled ids. False renders every prompt afresh, as ordinary serving
   * does, and forks the trace where that changes earlier tokens.
   */
  bridge?: boolean;
  /** Record which experts each token went to. */
  routing?: boolean;
  /** Record which ids survived top-k and top-p. */
  samplingMasks?: boolean;
  onDownload?(progress: DownloadProgress): void;
  /** What an engine has to say that stops nothing, such as that it is recovering from a fault. */
  onNotice?(message: string): void;
}
