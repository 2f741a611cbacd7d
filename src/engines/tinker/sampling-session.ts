// Samples and prompt logprobs under one set of weights.
import { CallError } from "../../trace/errors.ts";
import { modelInput, sampleResultFromJson } from "./json.ts";
import type { SampleResult } from "./messages.ts";
import { sampleResultFromProtobuf } from "./protobuf.ts";
import type { Session } from "./session.ts";

/** The fields of a sample request that vary, under their names on the wire. */
export interface Asked {
  sampling_params: {
    max_tokens: number;
    temperature?: number;
    top_k?: number;
    top_p?: number;
    seed?: number;
    stop?: readonly number[];
  };
  prompt_logprobs?: boolean;
  topk_prompt_logprobs?: number;
  target_prompt_logprobs?: { data: number[]; dtype: "int64"; shape: number[] };
}

export class SamplingSession {
  readonly #session: Session;
  readonly #id: string;
  #nextSeqId = 0;

  static async open(session: Session, of: { base_model: string } | { model_path: string }): Promise<SamplingSession> {
    const { sampling_session_id } = await session.call<{ sampling_session_id: string }>({
      route: "create_sampling_session",
      body: {
        type: "create_sampling_session",
        session_id: session.id,
        sampling_session_seq_id: session.counts.samplers++,
        ...of,
      },
    });
    return new SamplingSession(session, sampling_session_id);
  }

  constructor(session: Session, id: string) {
    this.#session = session;
    this.#id = id;
  }

  async sample(prompt: Uint32Array, asked: Asked, signal?: AbortSignal): Promise<SampleResult> {
    const session = this.#session;
    const place = { sampling_session_id: this.#id, seq_id: this.#nextSeqId++ };
    const body = { type: "sample", ...place, num_samples: 1, prompt: modelInput(prompt), ...asked };
    const future = await session.submit({ route: "asample", body, signal });
    try {
      return await session.result(future, { json: sampleResultFromJson, protobuf: sampleResultFromProtobuf }, signal);
    } catch (error) {
      if (error instanceof CallError && error.kind === "cancelled" && !session.connection.isSkyrl) {
        void session.connection.courtesy({ route: "cancel_future", body: { request_id: future } });
      }
      throw error;
    }
  }
}
