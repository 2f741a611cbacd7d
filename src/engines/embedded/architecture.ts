// What config.json says about a model. Nothing here loads ONNX Runtime or a weight.
import { z } from "zod";
import { UsageError } from "../../trace/errors.ts";
import { type Family, MLP_PROJECTIONS, PROJECTIONS, type Projection } from "./architectures/family.ts";
import { llama } from "./architectures/llama.ts";
import { qwen2 } from "./architectures/qwen2.ts";
import { qwen3 } from "./architectures/qwen3.ts";
import { freeMemory } from "./free-memory.ts";
import { parseAs } from "./json-file.ts";
import { sizeOf } from "./tensor.ts";

const FAMILIES: readonly Family[] = [llama, qwen2, qwen3];

export interface Architecture {
  vocabSize: number;
  contextLength: number;
  layers: number;
  hiddenSize: number;
  mlpSize: number;
  heads: number;
  keyHeads: number;
  headSize: number;
  normEpsilon: number;
  tied: boolean;
  normalisesHeads: boolean;
  biased: readonly Projection[];
  /** Radians per position, for each pair of a head's dimensions. */
  ropeFrequencies: Float32Array;
}

const count = z.int().positive();
const positive = z.number().positive();
const ropeSchema = z.looseObject({
  rope_type: z.string().optional(),
  type: z.string().optional(),
  rope_theta: positive.optional(),
  partial_rotary_factor: positive.nullish(),
});
const llama3RopeSchema = z.object({
  factor: positive,
  low_freq_factor: positive,
  high_freq_factor: positive,
  original_max_position_embeddings: count,
});
const configSchema = z.looseObject({
  architectures: z.array(z.string()).nullish(),
  vocab_size: count,
  max_position_embeddings: count,
  num_hidden_layers: count,
  hidden_size: count,
  intermediate_size: count,
  num_attention_heads: count,
  num_key_value_heads: count.nullish(),
  head_dim: count.nullish(),
  hidden_act: z.string().default("silu"),
  rms_norm_eps: positive.default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  layer_types: z.array(z.string()).nullish(),
  rope_theta: positive.default(10_000),
  rope_scaling: ropeSchema.nullish(),
  rope_parameters: ropeSchema.nullish(),
});

type Config = z.infer<typeof configSchema>;

/** Throws a `UsageError` that says what to do next, unless the embedded engine can run this parsed config.json. */
export function checkArchitecture(config: unknown): void {
  architectureOf(config);
}

export function architectureOf(json: unknown): Architecture {
  const what = "The model's config.json";
  const given = parseAs(z.looseObject({ model_type: z.string() }), json, what);
  const family = FAMILIES.find(({ modelType }) => modelType === given.model_type);
  if (!family) {
    const known = FAMILIES.map(({ modelType }) => modelType).join(", ");
    throw unsupported(`the architecture "${given.model_type}"`, `Choose a model of one that it can (${known})`);
  }
  const config = parseAs(configSchema, { ...family.defaults, ...given }, what);
  refuseUnsupportedFeatures(config);
  const headSize = config.head_dim ?? Math.floor(config.hidden_size / config.num_attention_heads);
  const architecture = {
    vocabSize: config.vocab_size,
    contextLength: config.max_position_embeddings,
    layers: config.num_hidden_layers,
    hiddenSize: config.hidden_size,
    mlpSize: config.intermediate_size,
    heads: config.num_attention_heads,
    keyHeads: config.num_key_value_heads ?? config.num_attention_heads,
    headSize,
    normEpsilon: config.rms_norm_eps,
    tied: config.tie_word_embeddings,
    normalisesHeads: family.normalisesHeads,
    biased: family.biased(config),
    ropeFrequencies: ropeFrequencies(config, headSize),
  };
  // The system would end the process without a word, part of the way through loading.
  if (spareMemory(architecture) <= 0) {
    const [needed, present] = [weightBytes(architecture), freeMemory()].map((bytes) => (bytes / 1e9).toFixed(1));
    throw unsupported(`${needed} GB of fp32 weights in ${present} GB of memory that is free`, "Choose a smaller model");
  }
  return architecture;
}

/** The bytes of memory that the model's weights leave. */
export function spareMemory(architecture: Architecture): number {
  return freeMemory() - weightBytes(architecture);
}

/** Without norms and biases, which are tiny. */
function weightBytes(architecture: Architecture): number {
  const { layers, tied, vocabSize, hiddenSize } = architecture;
  const inLayer = PROJECTIONS.reduce((total, projection) => total + sizeOf(shapeOf(architecture, projection)), 0);
  return (layers * inLayer + (tied ? 1 : 2) * vocabSize * hiddenSize) * Float32Array.BYTES_PER_ELEMENT;
}

function unsupported(what: string, remedy = "Choose another model"): UsageError {
  return new UsageError(
    `The embedded engine cannot run ${what}. ${remedy}, or serve this one with vLLM, SGLang or llama.cpp and pass --engine and --url.`,
  );
}

function refuseUnsupportedFeatures(config: Config): void {
  if (config.quantization_config || config.quantization) {
    throw unsupported("quantised weights", "Choose the bf16, fp16 or fp32 release of the model");
  }
  const windowed = config.layer_types?.some((type) => type !== "full_attention") ?? config.use_sliding_window;
  if (windowed) throw unsupported("sliding-window attention");
  if (config.hidden_act !== "silu") throw unsupported(`the activation "${config.hidden_act}"`);
  const classes = config.architectures ?? [];
  if (classes.length > 0 && !classes.some((name) => name.endsWith("ForCausalLM"))) {
    throw unsupported(`${classes[0]}, which does not generate text`);
  }
}

function ropeFrequencies(config: Config, headSize: number): Float32Array {
  // transformers 5 writes `rope_parameters`. Before it, `rope_theta` stood beside `rope_scaling`.
  const rope = config.rope_scaling ?? config.rope_parameters ?? {};
  if ((rope.partial_rotary_factor ?? config.partial_rotary_factor ?? 1) !== 1) {
    throw unsupported("partial rotary embeddings");
  }
  const theta = rope.rope_theta ?? config.rope_theta;
  const plain = Float32Array.from({ length: headSize / 2 }, (_, i) => 1 / Math.fround(theta ** ((2 * i) / headSize)));
  const type = rope.rope_type ?? rope.type ?? "default";
  if (type === "default") return plain;
  if (type !== "llama3") throw unsupported(`"${type}" rope scaling`, "Choose a release of the model without it");

  const scaling = parseAs(llama3RopeSchema, rope, "The rope scaling in the model's config.json");
  return plain.map((frequency) => {
    // Waves that turn often within the original context stay, slow ones are stretched, and those between are blended.
    const turns = (scaling.original_max_position_embeddings * frequency) / (2 * Math.PI);
    const blend = (turns - scaling.low_freq_factor) / (scaling.high_freq_factor - scaling.low_freq_factor);
    const kept = Math.min(1, Math.max(0, blend));
    return frequency * (kept + (1 - kept) / scaling.factor);
  });
}

/** A projection's name within its layer. */
export function moduleOf(projection: Projection): string {
  return `${MLP_PROJECTIONS.some((name) => name === projection) ? "mlp" : "self_attn"}.${projection}`;
}

export function shapeOf(architecture: Architecture, projection: Projection): [outputs: number, inputs: number] {
  const { hiddenSize, mlpSize, heads, keyHeads, headSize } = architecture;
  const shapes: Record<Projection, [number, number]> = {
    q_proj: [heads * headSize, hiddenSize],
    k_proj: [keyHeads * headSize, hiddenSize],
    v_proj: [keyHeads * headSize, hiddenSize],
    o_proj: [hiddenSize, heads * headSize],
    gate_proj: [mlpSize, hiddenSize],
    up_proj: [mlpSize, hiddenSize],
    down_proj: [hiddenSize, mlpSize],
  };
  return shapes[projection];
}
