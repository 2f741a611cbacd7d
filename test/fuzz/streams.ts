import fc from "fast-check";
import { expect, test } from "vitest";
import { DIALECTS } from "../../src/dialects/dialects.ts";
import { CallError } from "../../src/trace/errors.ts";
import { read, readStream } from "../dialects/wire.ts";
import { ENGINES, openFake } from "../engines/servers/open-fake.ts";
import { spellAnthropic, spellChat, spellResponses } from "../support/fake-provider-wire.ts";
import { edits, isCrash, mutatedList, mutatedText, readOrRefuse, withOddValues } from "./mutations.ts";

const PROVIDERS = { chat: spellChat, responses: spellResponses, anthropic: spellAnthropic };
const SPEECH = { reasoning: "Hm.", text: "Yes.", toolCalls: [{ name: "add", arguments: '{"a":1}' }] };

function withOddEvent(frames: string[]) {
  return fc.tuple(fc.noBias(fc.nat(frames.length - 1)), edits).map(([at, changes]) =>
    frames.with(
      at,
      frames[at].replace(/\{.*/, (json) => JSON.stringify(withOddValues(JSON.parse(json), changes))),
    ),
  );
}

export function fuzzStreams(effort: number) {
  test.each(Object.values(DIALECTS))("a damaged $name stream is refused, or can be passed on", (dialect) => {
    const { frames } = PROVIDERS[dialect.name](SPEECH, "x", "big", true);
    const streams = fc.oneof(
      fc.oneof(mutatedList([frames]), withOddEvent(frames)).map((events) => events.join("")),
      mutatedText([frames.join("")]),
    );
    const property = fc.property(streams, (stream) => {
      const { reply } = readOrRefuse(CallError, () => readStream(dialect, stream)) ?? {};
      if (!reply) return;
      for (const other of Object.values(DIALECTS)) {
        const body = readOrRefuse(CallError, () => {
          other.checkReply?.(reply);
          return other.writeReply(read(other), reply);
        });
        if (body) expect(JSON.parse(body)).toBeTypeOf("object");
      }
    });
    fc.assert(property, { seed: 1, numRuns: 60 * effort });
  });

  test.each(ENGINES)("a damaged %s stream is the server's fault, or gives a logprob for each id", async (engine) => {
    const extras = {
      vllm: { routing: "npy", masks: true },
      sglang: { routing: "int32", masks: true },
      llamacpp: {},
    } as const;
    const { fake, run } = await openFake({ engine, ...extras[engine] });
    const property = fc.asyncProperty(edits, fc.boolean(), async (changes, stream) => {
      fake.options.tamper = (chunks) => withOddValues(chunks, changes) as object[];
      const outcome = await run({ maxTokens: 2, stream, seed: 1, topK: 2, topLogprobs: 1 }).catch((error) => {
        if (!(error instanceof CallError) || isCrash(error)) throw error;
      });
      if (outcome) expect(outcome.logprobs.filter(Number.isFinite)).toHaveLength(outcome.tokens.length);
    });
    await fc.assert(property, { seed: 1, numRuns: 15 * effort });
  });
}
