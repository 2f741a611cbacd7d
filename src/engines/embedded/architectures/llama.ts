import { ATTENTION_PROJECTIONS, type Family, MLP_PROJECTIONS } from "./family.ts";

export const llama: Family = {
  modelType: "llama",
  defaults: { max_position_embeddings: 2048 },
  normalisesHeads: false,
  biased: (config) => [
    ...(config.attention_bias ? ATTENTION_PROJECTIONS : []),
    ...(config.mlp_bias ? MLP_PROJECTIONS : []),
  ],
};
