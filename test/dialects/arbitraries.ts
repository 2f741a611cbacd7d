import fc from "fast-check";
import type { ChatRequest, Reply, ReplyDelta } from "../../src/trace/exchange.ts";
import type { ContentPart, Message, Tool, ToolCall } from "../../src/trace/message.ts";

export const SEEDED = { seed: 3, numRuns: 60 };

const PLAIN_OBJECTS = { noNullPrototype: true };

const text = fc
  .array(fc.constantFrom("a", "Zoë", " ", "\n", '"', "\\", "{", "]", "😀", "data: ", "\u2028", "$&", "1.0"), {
    minLength: 1,
    maxLength: 5,
  })
  .map((pieces) => pieces.join(""));

/** Compact JSON, rich in what JSON.parse would change. */
export const { object: jsonObject } = fc.letrec<{ value: string; object: string }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom("1.0", "12345678901234567890", "1e999", "-0.0", "2", "true", "null"),
    text.map((value) => JSON.stringify(value)),
    fc.array(tie("value"), { maxLength: 3 }).map((items) => `[${items}]`),
    tie("object"),
  ),
  object: fc
    .uniqueArray(fc.tuple(fc.oneof(fc.constantFrom("10", "2", "input", "__proto__"), text), tie("value")), {
      maxLength: 3,
      selector: ([key]) => key,
    })
    .map((members) => `{${members.map(([key, value]) => `${JSON.stringify(key)}:${value}`)}}`),
}));

const name = fc.constantFrom("look", "add", "run_it");

const toolCall: fc.Arbitrary<ToolCall> = fc.record({ id: fc.uuid(), name, arguments: jsonObject }, PLAIN_OBJECTS);

const image = fc.constantFrom<ContentPart>(
  { type: "image", url: "data:image/png;base64,AAAA" },
  { type: "image", url: "https://example.com/cat.png" },
);
const textPart = text.map((value): ContentPart => ({ type: "text", text: value }));
const content = fc.oneof(text, fc.array(fc.oneof(textPart, image), { minLength: 2, maxLength: 3 }));

const userMessage = content.map((value): Message => ({ role: "user", content: value }));

const round = fc
  .tuple(text, fc.array(fc.tuple(toolCall, content), { maxLength: 3 }), userMessage, fc.boolean())
  .map(([said, uses, user, brief]): Message[] => {
    if (uses.length === 0) return [{ role: "assistant", content: said }, user];
    return [
      { role: "assistant", content: brief ? "" : said, toolCalls: uses.map(([call]) => call) },
      ...uses.map(([call, result]): Message => ({ role: "tool", content: result, toolCallId: call.id })),
      ...(brief ? [] : [user]),
    ];
  });

const messages = fc
  .tuple(fc.array(text, { maxLength: 1 }), userMessage, fc.array(round, { maxLength: 3 }))
  .map(([system, user, rounds]) => [
    ...system.map((said): Message => ({ role: "system", content: said })),
    user,
    ...rounds.flat(),
  ]);

const tool: fc.Arbitrary<Tool> = fc.record(
  { name, parameters: jsonObject, description: text, strict: fc.constant(true) },
  { ...PLAIN_OBJECTS, requiredKeys: ["name", "parameters"] },
);

/** Requests that every dialect can carry. */
export const request: fc.Arbitrary<ChatRequest> = fc
  .uniqueArray(tool, { maxLength: 2, selector: (one) => one.name })
  .chain((tools) =>
    fc.record(
      {
        model: text,
        messages,
        tools: fc.constant(tools),
        variables: fc.constant({}),
        user: text,
        settings: fc.record(
          {
            maxTokens: fc.integer({ min: 1, max: 9999 }),
            temperature: fc.constantFrom(0, 0.7),
            topP: fc.constantFrom(0.9, 1),
            topK: fc.nat(50),
            reasoningEffort: fc.constantFrom("none", "low", "high"),
            responseFormat: jsonObject.map((schema) => ({ type: "json_schema" as const, name: "response", schema })),
            ...(tools[0] && {
              toolChoice: fc.constantFrom("auto" as const, "none" as const, "required" as const, {
                name: tools[0].name,
              }),
            }),
          },
          { ...PLAIN_OBJECTS, requiredKeys: ["maxTokens"] },
        ),
      },
      { ...PLAIN_OBJECTS, requiredKeys: ["model", "messages", "tools", "variables", "settings"] },
    ),
  );

export function joinDeltas(deltas: ReplyDelta[]) {
  const message: Message = { role: "assistant", content: "" };
  for (const delta of deltas) {
    if (delta.type === "text") message.content += delta.text;
    if (delta.type === "reasoning") message.reasoning = (message.reasoning ?? "") + delta.text;
    if (delta.type === "toolCall") message.toolCalls = [...(message.toolCalls ?? []), delta.call];
  }
  return message;
}

const delta = fc.oneof(
  text.map((said): ReplyDelta => ({ type: "text", text: said })),
  text.map((said): ReplyDelta => ({ type: "reasoning", text: said })),
  toolCall.map((call): ReplyDelta => ({ type: "toolCall", call })),
);

/** Text, reasoning and calls in any order, and the reply that they join into. */
export function growingReply(id: string) {
  return fc
    .tuple(fc.array(delta, { maxLength: 6 }), fc.constantFrom("stop", "length", "content_filter"))
    .map(([deltas, ending]) => {
      const message = joinDeltas(deltas);
      const usage = { promptTokens: 9, completionTokens: 5, cachedTokens: 4, reasoningTokens: 1 };
      const reply: Reply = {
        id,
        model: "tiny",
        message,
        finishReason: message.toolCalls ? "tool_calls" : ending,
        usage,
      };
      return { deltas, reply };
    });
}
