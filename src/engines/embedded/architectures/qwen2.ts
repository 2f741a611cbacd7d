import type { Family } from "./family.ts";

export const qwen2: Family = {
  modelType: "qwen2",
  defaults: { max_position_embeddings: 32768 },
  normalisesHeads: false,
  biased: () => ["q_proj", "k_proj", "v_proj"],
};
