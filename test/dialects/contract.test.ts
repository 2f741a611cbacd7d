import Anthropic from "@anthropic-ai/sdk";
import fc from "fast-check";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { DIALECTS } from "../../src/dialects/dialects.ts";
import { CallError } from "../../src/trace/errors.ts";
import type { ChatRequest, DialectName, Reply, ReplyDelta } from "../../src/trace/exchange.ts";
import { sameMessage } from "../../src/trace/identity.ts";
import { FAKE_USAGE, spellAnthropic, spellChat, spellResponses } from "../support/fake-provider-wire.ts";
import { growingReply, joinDeltas, request, SEEDED } from "./arbitraries.ts";
import { HELLO, read, readStream } from "./wire.ts";

const PROVIDERS = { chat: spellChat, responses: spellResponses, anthropic: spellAnthropic };

const translatable = ({ settings: { dialectOnly: _, ...settings }, ...rest }: ChatRequest) => ({ ...rest, settings });
const stateless = ({ message: { providerState: _, ...message }, ...rest }: Reply) => ({ ...rest, message });

function sdkOptions(body: string, status = 200) {
  const type = body.startsWith("{") ? "application/json" : "text/event-stream";
  const fetch = async () => new Response(body, { status, headers: { "content-type": type } });
  return { apiKey: "unused", baseURL: "http://127.0.0.1", maxRetries: 0, fetch };
}

/** Lets the official SDK gather a stream, and gives the request fields with which an agent would send it back. */
const SEND_BACK: Record<DialectName, (frames: string, status?: number) => Promise<object>> = {
  async chat(frames, status) {
    const message = await new OpenAI(sdkOptions(frames, status)).chat.completions.stream(HELLO.chat).finalMessage();
    return { messages: [message] };
  },
  async responses(frames, status) {
    const { output } = await new OpenAI(sdkOptions(frames, status)).responses.stream(HELLO.responses).finalResponse();
    return { input: output };
  },
  async anthropic(frames, status) {
    const { content } = await new Anthropic(sdkOptions(frames, status)).messages.stream(HELLO.anthropic).finalMessage();
    return { messages: [{ role: "assistant", content }] };
  },
};

describe.each(Object.values(DIALECTS))("$name", (dialect) => {
  const wire = read(dialect);
  const head = { id: `${dialect.idPrefix}abc`, model: "tiny" };
  const replies = growingReply(head.id);

  function stream(deltas: ReplyDelta[], reply: Reply) {
    const writer = dialect.streamWriter(wire, head);
    return (
      writer.start() + deltas.map((delta) => writer.keepAlive() + writer.delta(delta)).join("") + writer.end(reply)
    );
  }

  test("a request reads back as it was written, schemas and arguments to the character", () => {
    fc.assert(
      fc.property(request, fc.boolean(), (asked, streamed) => {
        const { request: got, ...rest } = read(dialect, dialect.writeRequest(asked, streamed));
        expect(translatable(got)).toStrictEqual(asked);
        expect(rest).toMatchObject({ stream: streamed, untranslated: [] });
      }),
      SEEDED,
    );
  });

  test("a body that nothing changed goes on byte for byte", () => {
    fc.assert(
      fc.property(request, (asked) => {
        const sent = read(dialect, ` ${dialect.writeRequest(asked, true)}\n`);
        expect(dialect.patchRequest(sent, structuredClone(sent.request))).toBe(sent.text);
      }),
      SEEDED,
    );
  });

  test("a patched body says the new request and keeps a field that we do not know", () => {
    const unknown = '"novel":{"2":1.0, "1":12345678901234567890}';
    fc.assert(
      fc.property(request, request, (first, second) => {
        const sent = read(dialect, `{${unknown},${dialect.writeRequest(first, false).slice(1)}`);
        const patched = dialect.patchRequest(sent, second);
        expect(patched).toContain(unknown);
        expect(translatable(read(dialect, patched).request)).toStrictEqual(second);
      }),
      SEEDED,
    );
  });

  test("a reply reads back the same whether written whole, streamed, or streamed all at once", () => {
    fc.assert(
      fc.property(replies, ({ deltas, reply }) => {
        expect(stateless(dialect.readReply(dialect.writeReply(wire, reply)))).toStrictEqual(reply);
        for (const sent of [deltas, []]) {
          const got = readStream(dialect, stream(sent, reply));
          expect(stateless(got.reply!)).toStrictEqual(reply);
          expect(joinDeltas(got.deltas)).toStrictEqual(reply.message);
        }
      }),
      SEEDED,
    );
  });

  test("what the official SDK gathers from our stream comes back as the same turn", async () => {
    await fc.assert(
      fc.asyncProperty(replies, async ({ deltas, reply }) => {
        const { messages } = read(dialect, await SEND_BACK[dialect.name](stream(deltas, reply))).request;
        expect(messages).toHaveLength(1);
        // The SDKs respell arguments, and Chat's keeps only the last piece of reasoning.
        const withoutInfinity = JSON.parse(JSON.stringify(reply.message).replaceAll("1e999", "null"));
        expect(sameMessage(reply.message, messages[0]!) || sameMessage(withoutInfinity, messages[0]!)).toBe(true);
        if (dialect.name !== "chat") expect(messages[0]!.reasoning).toBe(reply.message.reasoning);
      }),
      { ...SEEDED, numRuns: 30 },
    );
  });

  test("a provider's reply is the same streamed or not, and has no end before the terminal event", () => {
    const toolCalls = [
      { id: "a", name: "add", arguments: '{"2":1.0,"1":12345678901234567890}' },
      { id: "b", name: "look", arguments: "{}" },
    ];
    const { body, frames } = PROVIDERS[dialect.name](
      { reasoning: "Hm, so.", text: "Zoë 😀", toolCalls },
      "x",
      "big",
      true,
    );
    const reply = dialect.readReply(body);
    const message = { role: "assistant", content: "Zoë 😀", reasoning: "Hm, so.", toolCalls };
    expect(reply).toMatchObject({ message, model: "big", finishReason: "tool_calls", usage: FAKE_USAGE });
    const streamed = readStream(dialect, frames.join(""));
    expect(streamed.reply).toStrictEqual(reply);
    expect(joinDeltas(streamed.deltas)).toEqual(message);
    expect(readStream(dialect, frames.slice(0, -1).join("")).reply).toBeUndefined();
  });

  test("a provider's state survives a stream that we write for it", async () => {
    const reply = dialect.readReply(PROVIDERS[dialect.name]({ reasoning: "Hm.", text: "Yes." }, "x", "big", true).body);
    const frames = stream([], reply);
    expect(readStream(dialect, frames).reply!.message).toEqual(reply.message);
    const [message] = read(dialect, await SEND_BACK[dialect.name](frames)).request.messages;
    expect(message!.providerState?.[0]).toEqual(reply.message.providerState?.[0]);
  });

  test("reasoning that a hook took out of a provider's reply does not come back with its state", () => {
    const reply = dialect.readReply(
      PROVIDERS[dialect.name]({ reasoning: "Private.", text: "Yes." }, "x", "big", true).body,
    );
    const edited = { ...reply, message: { ...reply.message, reasoning: undefined } };
    expect(dialect.writeReply(wire, edited) + stream([], edited)).not.toContain("Private");
  });

  test("a cap that falls inside a provider's tool call leaves no runnable call", () => {
    const speech = { text: "Well", toolCalls: [{ name: "add", arguments: '{"a":' }], cutOff: true };
    const { body, frames } = PROVIDERS[dialect.name](speech, "x", "big", true);
    for (const reply of [dialect.readReply(body), readStream(dialect, frames.join("")).reply!]) {
      expect(stateless(reply).message).toStrictEqual({ role: "assistant", content: "Well" });
      expect(reply.finishReason).toBe("length");
    }
  });

  test("an error reaches the official SDK, as a status or inside a stream, and an overlong prompt stays one", async () => {
    const error = new CallError("context_length", "Far too much.");
    const writer = dialect.streamWriter(wire, head);
    const frames = writer.start() + writer.delta({ type: "text", text: "a" }) + writer.error(error);
    await expect(SEND_BACK[dialect.name](frames)).rejects.toThrow("Far too much.");
    await expect(SEND_BACK[dialect.name](dialect.writeError(error), 400)).rejects.toMatchObject({
      status: 400,
      type: "invalid_request_error",
      message: expect.stringContaining("Far too much."),
    });
    expect(() => readStream(dialect, frames)).toThrow(expect.objectContaining({ kind: "context_length" }));
  });

  test("a keep-alive among a provider's frames changes nothing for the SDK", async () => {
    const { frames } = PROVIDERS[dialect.name]({ text: "Hello there" }, "x", "big", true);
    const padded = frames.join(dialect.streamWriter(wire, head).keepAlive());
    expect(await SEND_BACK[dialect.name](padded)).toEqual(await SEND_BACK[dialect.name](frames.join("")));
  });

  test("an unknown field is reported unless it is null, and hints are not", () => {
    const hints = {
      n: 1,
      metadata: {},
      service_tier: "glacial",
      presence_penalty: 0,
      repetition_penalty: 1,
      logit_bias: {},
    };
    expect(read(dialect, { ...hints, unset: null }).request).toStrictEqual(wire.request);
    expect(read(dialect, { ...hints, unset: null, novel: 1 }).untranslated).toEqual(["novel"]);
  });

  test("a body nested too deep to write out again is refused", () => {
    const metadata = `${'{"a":'.repeat(20_000)}1${"}".repeat(20_000)}`;
    const text = JSON.stringify(HELLO[dialect.name]).replace("{", `{"metadata":${metadata},`);
    expect(() => read(dialect, text)).toThrow(expect.objectContaining({ status: 400 }));
  });

  test("a stream has begun with the first piece of a call, and not with its opening event", () => {
    const { frames } = PROVIDERS[dialect.name]({ toolCalls: [{ name: "f", arguments: '{"a":1}' }] }, "1", "m", true);
    expect([1, 3].map((count) => readStream(dialect, frames.slice(0, count).join("")).begun)).toEqual([false, true]);
  });

  test("template variables are read", () => {
    const variables = { enable_thinking: false };
    expect(read(dialect, { chat_template_kwargs: variables }).request.variables).toEqual(variables);
  });

  test.each([
    [{ n: 2 }, "n"],
    [{ model: null }, "model"],
    [{ temperature: "hot" }, "temperature"],
    [{ top_p: 1.5 }, "top_p"],
    [{ stream: "yes" }, "stream"],
    [{ tools: [7] }, "tools[0]"],
    [{ logit_bias: { cat: 1 } }, "logit_bias.cat"],
    ["{", undefined],
    ["[]", undefined],
  ])("%j is a 400 that names %s", (fields, param) => {
    const message = expect.stringContaining(param ?? "The body");
    expect(() => read(dialect, fields)).toThrow(expect.objectContaining({ status: 400, param, message }));
  });

  test("a request or a reply with any one value replaced is read or refused, and never crashes the reader", () => {
    const speech = { reasoning: "Hm.", text: "Yes.", toolCalls: [{ name: "add", arguments: '{"a":1}' }] };
    const { body, frames } = PROVIDERS[dialect.name](speech, "x", "big", true);
    const asked = fc.sample(request, { seed: 5, numRuns: 2 }).map((one) => dialect.writeRequest(one, false));
    const faults = [
      ...[JSON.stringify(HELLO[dialect.name]), ...asked].flatMap((text) => crashes(text, (bad) => read(dialect, bad))),
      ...crashes(body, dialect.readReply),
      ...frames.slice(-3, dialect.name === "chat" ? -1 : undefined).flatMap((frame) =>
        crashes(frame.slice(frame.indexOf("{")), (bad) =>
          readStream(
            dialect,
            frames.join("").replace(frame, () => `data: ${bad}\n\n`),
          ),
        ),
      ),
    ];
    expect(faults).toEqual([]);
  });
});

/** The variants of `text`, each with one value of the wrong kind, for which `use` throws anything but a CallError. */
function crashes(text: string, use: (variant: string) => unknown) {
  const parsed = JSON.parse(text);
  const faults: string[] = [];
  for (let place = 1, more = true; more; place++) {
    for (const wrong of [null, 7, "x", [null], {}]) {
      let seen = 0;
      const variant = JSON.stringify(parsed, (_, value) => (seen++ === place ? wrong : value));
      more = seen > place;
      try {
        use(variant);
      } catch (error) {
        if (!(error instanceof CallError)) faults.push(`${error}: ${variant}`);
      }
    }
  }
  return faults;
}
