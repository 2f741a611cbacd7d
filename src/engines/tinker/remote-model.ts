// LoRA weights in a server's memory. After any failure their state is unknown, so their owner must unload them.
import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import type { CallError } from "../../trace/errors.ts";
import type { AdamSettings } from "../learner.ts";
import { chunksOf } from "./chunks.ts";
import { Lost, type Request } from "./connection.ts";
import { passResultFromJson, passToJson } from "./json.ts";
import type { Encoding, Metrics, Pass, PassResult } from "./messages.ts";
import { loadModel, type Origin, unloadRequest } from "./origin.ts";
import { PROTOBUF_TYPE, passResultFromProtobuf, passToProtobuf } from "./protobuf.ts";
import { SamplingSession } from "./sampling-session.ts";
import type { Server } from "./server.ts";
import type { Session } from "./session.ts";

/** A step that only clears the gradient and reports its norm. */
export const STANDSTILL: AdamSettings = {
  learningRate: 0,
  beta1: 0.9,
  beta2: 0.95,
  epsilon: 1e-8,
  weightDecay: 0,
  maxGradNorm: 0,
};

/** How a server that reads only JSON takes protobuf. FastAPI fails with 500 as it quotes the bytes in its refusal. */
const UNREADABLE = [400, 415, 422, 500];

/** The kind of checkpoint that each route makes, as its path has it. */
const SAVED_KINDS = {
  save_weights: "weights",
  save_weights_for_sampler: "sampler_weights",
  save_weights_external: "external_weights",
};

export class RemoteModel {
  readonly #server: Server;
  readonly #session: Session;
  readonly #id: string;
  /** Requests reach the server in the order of their numbers. Their results are awaited together. */
  readonly #inTurn = pLimit(1);
  readonly #snapshots: string[] = [];
  #nextSeqId: number;
  #holdsGradient = false;

  static async open(server: Server, origin: Origin): Promise<RemoteModel> {
    const session = await server.session();
    const { id, nextSeqId } = await loadModel(session, server.baseModel, origin);
    return new RemoteModel(server, session, id, nextSeqId);
  }

  private constructor(server: Server, session: Session, id: string, nextSeqId: number) {
    this.#server = server;
    this.#session = session;
    this.#id = id;
    this.#nextSeqId = nextSeqId;
    server.loaded.add(this);
  }

  async forward(pass: Pass): Promise<PassResult> {
    const results = await this.#resultsOf(await this.#inTurn(() => this.#submitPass(pass)));
    const logprobs = results.flatMap((result) => result.logprobs);
    const lengths = pass.data.map(({ tensors }) => tensors.target_tokens!.data.length);
    if (String(logprobs.map(({ length }) => length)) !== String(lengths)) {
      throw this.#server.connection.upstream.badReply("does not have one logprob for each target");
    }
    return { logprobs, metrics: results.length === 1 ? results[0]!.metrics : {} };
  }

  /** The backward passes and the step are all queued before any result is awaited. Resolves to the gradient's norm. */
  async step(passes: Pass[], adam: AdamSettings): Promise<number | undefined> {
    const { backward, step } = await this.#inTurn(async () => {
      this.#holdsGradient = true;
      const backward: string[] = [];
      for (const pass of passes) backward.push(...(await this.#submitPass(pass)));
      const step = await this.#session.submit(this.#unrepeated(this.#stepRequest(adam)));
      this.#holdsGradient = false;
      return { backward, step };
    });
    const [metrics] = await Promise.all([
      this.#session.result(step, { json: (result: { metrics?: Metrics | null }) => result.metrics ?? {} }),
      this.#resultsOf(backward),
    ]);
    const norm = Object.keys(metrics).find((name) => /(^|\/|unclipped_)grad_(norm|l2)/.test(name));
    // JSON has null for NaN.
    return norm === undefined ? undefined : (metrics[norm] ?? Number.NaN);
  }

  /** Resolves to the new checkpoint's path. */
  async save(route: keyof typeof SAVED_KINDS): Promise<string> {
    const name = `turnloom-${randomUUID()}`;
    try {
      const future = await this.#submit(route, { path: name });
      return await this.#session.result(future, { json: ({ path }: { path: string }) => path.toString() });
    } catch (error) {
      if (!(error instanceof Lost)) throw error;
      // SkyRL took the first copy of a request that was sent twice, and does not say which future is its.
      const path = error.answered === 409 && route === "save_weights" ? await this.save(route) : undefined;
      // Only the answer may have been lost, and a checkpoint never expires.
      await this.#server.deleteCheckpoint(`tinker://${this.#id}/${SAVED_KINDS[route]}/${name}`);
      if (path === undefined) throw error;
      return path;
    }
  }

  /** Samples from the weights as they are now, with no checkpoint that outlives this model. */
  async snapshot(): Promise<SamplingSession> {
    const number = this.#session.counts.samplers++;
    const future = await this.#submit("save_weights_for_sampler", { sampling_session_seq_id: number }, (seqId) => {
      // SkyRL writes a file even so, under this name.
      if (this.#session.connection.isSkyrl) this.#snapshots.push(`tinker://${this.#id}/ss${number}_seq${seqId}`);
    });
    return this.#session.result(future, {
      json: (result: { sampling_session_id: string }) => new SamplingSession(this.#session, result.sampling_session_id),
    });
  }

  /** Never throws. */
  async unload(): Promise<void> {
    if (!this.#server.loaded.delete(this) || this.#session.gone) return;
    const { connection } = this.#server;
    // SkyRL would leave the gradient in the slot, for the next model to step on.
    if (this.#holdsGradient && connection.isSkyrl) await connection.courtesy(this.#stepRequest(STANDSTILL));
    await connection.courtesy(unloadRequest(this.#id));
    await Promise.all(this.#snapshots.map((path) => this.#server.deleteCheckpoint(path)));
  }

  #request(route: string, fields: object): Request {
    return { route, body: { type: route, model_id: this.#id, seq_id: this.#nextSeqId++, ...fields } };
  }

  #submit(route: string, fields: object, onNumber?: (seqId: number) => void): Promise<string> {
    return this.#inTurn(() => {
      onNumber?.(this.#nextSeqId);
      return this.#session.submit(this.#request(route, fields));
    });
  }

  #stepRequest({ learningRate, beta1, beta2, epsilon, weightDecay, maxGradNorm }: AdamSettings): Request {
    return this.#request("optim_step", {
      adam_params: {
        learning_rate: learningRate,
        beta1,
        beta2,
        eps: epsilon,
        weight_decay: weightDecay,
        grad_clip_norm: maxGradNorm,
      },
    });
  }

  /**
   * Servers that speak protobuf apply each sequence number once, so a request may be sent again. Older ones may not,
   * so there a request that could have arrived is never repeated, and the model counts as lost.
   */
  #unrepeated(request: Request): Request {
    if (this.#server.encoding === "protobuf") return request;
    return {
      ...request,
      beforeRetry({ status, message }: CallError): void {
        if (![401, 402, 429].includes(status))
          throw new Lost(`${request.route} may or may not have arrived: ${message}`);
      },
    };
  }

  async #submitPass(pass: Pass): Promise<string[]> {
    const futures: string[] = [];
    for (const chunk of chunksOf(pass, this.#server.encoding ?? "json", this.#server.connection.limits)) {
      const seqId = this.#nextSeqId++;
      const { encoding } = this.#server;
      const request = encoding && this.#passRequest(chunk, seqId, encoding);
      if (!request) futures.push(await this.#settleEncoding(chunk, seqId));
      else futures.push(await this.#session.submit(chunk.forwardOnly ? request : this.#unrepeated(request)));
    }
    return futures;
  }

  #passRequest(pass: Pass, seqId: number, encoding: Encoding): Request {
    const place = { modelId: this.#id, seqId };
    if (encoding === "json") {
      return { route: pass.forwardOnly ? "forward" : "forward_backward", body: passToJson(pass, place) };
    }
    return { route: "forward_backward", body: passToProtobuf(pass, place), headers: { "content-type": PROTOBUF_TYPE } };
  }

  /** The first pass is always a forward one, which is safe to send in both encodings. */
  async #settleEncoding(pass: Pass, seqId: number): Promise<string> {
    const submit = async (encoding: Encoding): Promise<string> => {
      const future = await this.#session.submit({
        ...this.#passRequest(pass, seqId, encoding),
        beforeRetry(fault: CallError): void {
          if (UNREADABLE.includes(fault.status)) throw fault;
        },
      });
      this.#server.encoding = encoding;
      return future;
    };
    return submit("protobuf").catch((refusal: CallError) => {
      if (!UNREADABLE.includes(refusal.status)) throw refusal;
      return submit("json").catch(() => Promise.reject(new Lost(refusal.message)));
    });
  }

  #resultsOf(futures: string[]): Promise<PassResult[]> {
    const decoder = { json: passResultFromJson, protobuf: passResultFromProtobuf };
    return Promise.all(futures.map((future) => this.#session.result(future, decoder)));
  }
}
