// A Tinker server for injecting faults, and for the manners of servers that cannot be run in a test.
import { onTestFinished } from "vitest";
import { openTinker, type TinkerOptions } from "../../../src/engines/tinker/tinker.ts";
import { VOCABULARY } from "./bigram.ts";
import { fakeService, type Manner, Refusal } from "./fake-service.ts";
import { decodePass, encodePassResult, encodeSample } from "./fake-wire.ts";
import { type Answer, faultyServer, type Seen } from "./faulty-server.ts";

const PROTOBUF = "application/x-protobuf";

export const QUICK_RETRIES = { firstRetry: 1, patience: 5000, heartbeat: 60_000 };

export async function fakeTinker(manner: Manner = {}) {
  const service = fakeService(manner);
  function answer({ method, route, headers, body }: Seen): Answer {
    const isProtobuf = headers["content-type"] === PROTOBUF;
    if (isProtobuf && manner.old) return { status: 422, body: { detail: "JSON decode error" } };
    try {
      const result = service.answer(method, route, isProtobuf ? decodePass(body) : JSON.parse(String(body) || "{}"));
      const encode = result.sequences ? encodeSample : result.loss_fn_outputs && encodePassResult;
      if (!encode || manner.old || !headers.accept?.includes(PROTOBUF)) return { body: result };
      return { headers: { "content-type": PROTOBUF }, body: encode(result) };
    } catch (error) {
      if (error instanceof Refusal) return { status: error.status, body: { detail: error.message } };
      throw error;
    }
  }
  const server = await faultyServer(answer);
  const notices: string[] = [];
  const open = (options: Partial<TinkerOptions> = {}) =>
    openTinker({
      url: server.url,
      model: "toy/bigram",
      config: { vocab_size: VOCABULARY },
      tokenizer: { encode: () => Uint32Array.of(3, 1, 4, 15, 9) },
      timing: QUICK_RETRIES,
      onNotice: (message) => notices.push(message),
      ...options,
    });
  return Object.assign(server, service, { open, notices });
}

/** A server and an engine on it, for the running test. */
export async function openFake(manner?: Manner, options?: Partial<TinkerOptions>) {
  const fake = await fakeTinker(manner);
  onTestFinished(fake.close);
  const engine = await fake.open(options);
  onTestFinished(engine.sampler.close);
  return { fake, ...engine };
}
