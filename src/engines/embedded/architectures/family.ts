export const ATTENTION_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj"] as const;
export const MLP_PROJECTIONS = ["gate_proj", "up_proj", "down_proj"] as const;
export const PROJECTIONS = [...ATTENTION_PROJECTIONS, ...MLP_PROJECTIONS] as const;

export type Projection = (typeof PROJECTIONS)[number];

/** How a family's layers differ from a plain decoder with RMS norms, rotary attention and a SwiGLU MLP. */
export interface Family {
  /** `model_type` in config.json. */
  modelType: string;
  /** What transformers assumes where config.json is silent. */
  defaults: Record<string, unknown>;
  /** Whether each head's query and key are normalised before they are rotated. */
  normalisesHeads: boolean;
  biased(config: Record<string, unknown>): readonly Projection[];
}
