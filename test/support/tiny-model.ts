import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { architectureOf } from "../../src/engines/embedded/architecture.ts";
import { readJsonFile } from "../../src/engines/embedded/json-file.ts";
import { assembleLora, type LoraSettings } from "../../src/engines/embedded/lora.ts";
import { writePeftFolder } from "../../src/engines/embedded/peft-folder.ts";
import { streamKey, uniform } from "../../src/engines/embedded/random.ts";
import { encodeSafetensors } from "../../src/engines/embedded/safetensors.ts";
import { sizeOf, type Tensor } from "../../src/engines/embedded/tensor.ts";

export interface TinyModelOptions {
  architecture?: "llama" | "qwen2" | "qwen3";
  vocabSize?: number;
  contextLength?: number;
  hiddenSize?: number;
  layers?: number;
  tied?: boolean;
  seed?: number;
  /** Laid over config.json. */
  config?: Record<string, unknown>;
}

const CLASSES = { llama: "LlamaForCausalLM", qwen2: "Qwen2ForCausalLM", qwen3: "Qwen3ForCausalLM" };

/** Seeded noise, uniform within `centre ± spread`. */
export function randomTensor(dims: number[], key: number, spread: number, centre = 0): Tensor {
  return {
    dims,
    data: Float32Array.from({ length: sizeOf(dims) }, (_, i) => centre + spread * (2 * uniform(key, i) - 1)),
  };
}

/** Writes config.json and seeded random weights that transformers can load too. Returns the folder. */
export function writeTinyModel(folder: string, options: TinyModelOptions = {}) {
  const { architecture = "llama", vocabSize = 512, contextLength = 2048, hiddenSize = 32, layers = 2 } = options;
  const { tied = true, seed = 1 } = options;
  const [heads, keyHeads, mlpSize] = [4, 2, hiddenSize * 2];
  // Qwen3's heads are wider than its hidden size implies.
  const headSize = architecture === "qwen3" ? hiddenSize / 2 : hiddenSize / heads;
  const config: Record<string, unknown> = {
    architectures: [CLASSES[architecture]],
    model_type: architecture,
    vocab_size: vocabSize,
    max_position_embeddings: contextLength,
    hidden_size: hiddenSize,
    intermediate_size: mlpSize,
    num_hidden_layers: layers,
    num_attention_heads: heads,
    num_key_value_heads: keyHeads,
    head_dim: headSize,
    hidden_act: "silu",
    rms_norm_eps: 1e-5,
    rope_theta: 10_000,
    tie_word_embeddings: tied,
    ...options.config,
  };

  const tensors = new Map<string, Tensor>();
  const add = (name: string, dims: number[], spread: number, centre = 0) =>
    tensors.set(name, randomTensor(dims, streamKey(seed, tensors.size), spread, centre));
  const norm = (name: string, size: number) => add(`${name}.weight`, [size], 0.2, 1);
  function linear(name: string, outputs: number, inputs: number, biased: unknown = false) {
    add(`${name}.weight`, [outputs, inputs], Math.sqrt(3 / inputs));
    if (biased) add(`${name}.bias`, [outputs], 0.3);
  }

  add("model.embed_tokens.weight", [vocabSize, hiddenSize], 3 / Math.sqrt(hiddenSize));
  for (let layer = 0; layer < layers; layer++) {
    const at = `model.layers.${layer}`;
    const biased = architecture === "qwen2" || config.attention_bias;
    norm(`${at}.input_layernorm`, hiddenSize);
    norm(`${at}.post_attention_layernorm`, hiddenSize);
    linear(`${at}.self_attn.q_proj`, heads * headSize, hiddenSize, biased);
    linear(`${at}.self_attn.k_proj`, keyHeads * headSize, hiddenSize, biased);
    linear(`${at}.self_attn.v_proj`, keyHeads * headSize, hiddenSize, biased);
    linear(`${at}.self_attn.o_proj`, hiddenSize, heads * headSize, config.attention_bias);
    linear(`${at}.mlp.gate_proj`, mlpSize, hiddenSize, config.mlp_bias);
    linear(`${at}.mlp.up_proj`, mlpSize, hiddenSize, config.mlp_bias);
    linear(`${at}.mlp.down_proj`, hiddenSize, mlpSize, config.mlp_bias);
    if (architecture === "qwen3") for (const name of ["q_norm", "k_norm"]) norm(`${at}.self_attn.${name}`, headSize);
  }
  norm("model.norm", hiddenSize);
  if (!tied) add("lm_head.weight", [vocabSize, hiddenSize], 3 / Math.sqrt(hiddenSize));

  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "config.json"), JSON.stringify(config, null, 2));
  writeFileSync(join(folder, "model.safetensors"), Buffer.concat(encodeSafetensors(tensors)));
  return folder;
}

/** Writes a version with seeded random weights, large enough to change the logprobs of the model in `model`. */
export async function writeTinyAdapter(
  model: string,
  folder: string,
  options: Partial<LoraSettings> & { seed?: number } = {},
) {
  const { rank = 5, alpha = 8, rankStabilised = false, seed = 1 } = options;
  let stream = 0;
  const architecture = architectureOf(readJsonFile(join(model, "config.json")));
  const lora = assembleLora(architecture, { rank, alpha, rankStabilised }, (_, dims) =>
    randomTensor(dims, streamKey(seed, stream++), 0.2),
  );
  await writePeftFolder(folder, { lora, optimizerState: new Map(), baseModel: model });
  return { adapter: "tiny", number: seed, folder };
}
