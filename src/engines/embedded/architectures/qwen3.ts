import { ATTENTION_PROJECTIONS, type Family } from "./family.ts";

export const qwen3: Family = {
  modelType: "qwen3",
  defaults: { max_position_embeddings: 32768, head_dim: 128 },
  normalisesHeads: true,
  biased: (config) => (config.attention_bias ? ATTENTION_PROJECTIONS : []),
};
