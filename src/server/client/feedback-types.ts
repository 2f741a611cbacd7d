// What /v1/feedback takes and answers. The server and the client share these.
import type { FeedbackSettings } from "../../learn/feedback/settings.ts";
import type { Verdict } from "../../store/adapters.ts";
import type { Feedback, UpdateRecord } from "../../store/feedback.ts";
import type { JsonObject } from "../../trace/json.ts";

/** A reply, by its id or by its prompt and visible text, and at least one thing said of it. */
export type FeedbackItem = ({ id: string } | { prompt: string; response: string }) & {
  feedback?: string;
  correction?: string;
  thumb?: "up" | "down";
} & ({ feedback: string } | { correction: string } | { thumb: "up" | "down" });

export interface GiveOptions {
  training?: Partial<FeedbackSettings>;
  /** Who gives it, for `turnloom forget`. By default the owner of the reply's trace. */
  user?: string;
  /** False resolves as soon as the feedback is stored. */
  wait?: boolean;
  /** By default each call has a new one, which its own retries share. */
  idempotencyKey?: string;
  signal?: AbortSignal;
}

export interface FeedbackResult {
  id: string;
  status: Feedback["status"];
  trained: boolean;
  kind: Feedback["kind"];
  reply: string;
  trace: string;
  adapter: string;
  /** The version that it went into, and the one in service now. */
  version?: number;
  serving?: number;
  /** Why it was refused, failed or was only stored. */
  reason?: string;
  verdict?: Verdict;
  /** Where the engine could not train as asked. */
  note?: string;
}

interface StepFigures {
  distill_loss: number;
  kl_reg: number;
  grad_norm: number;
  mean_is_ratio: number;
  clip_fraction: number;
}

export interface FeedbackDetails extends FeedbackResult {
  feedback?: string;
  score?: number;
  created_at: string;
  training: JsonObject;
  sample?: {
    teacher_text: string;
    hindsight?: { start: number; end: number };
    teacher_reply?: string;
    token_ids: number[];
    tokens: string[];
    advantages: number[];
  };
  steps: (StepFigures & { loss: number })[];
  timing_ms?: UpdateRecord["timings"];
}

/** CLaaS's answer, with what became of each item. */
export interface BatchResult extends Pick<FeedbackResult, "version" | "reason" | "verdict" | "note"> {
  status: "ok" | Exclude<Feedback["status"], "trained">;
  request_id: string;
  lora_id: string;
  distill_result: {
    lora_id: string;
    /** The figures are those of the first step. */
    metadata: StepFigures & {
      batch_size: number;
      teacher_scored_texts: string[];
      tokens_processed: number;
      total_loss?: number;
      steps: number;
    };
  } | null;
  vllm: { slept: false; woke: false };
  feedback_log_path: string;
  timing_ms: Record<"sleep" | "distill" | "save" | "wake" | "logprobs" | "gate" | "total", number>;
  batch_size: number;
  results: FeedbackResult[];
}
