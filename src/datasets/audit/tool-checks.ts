// A row's tools are defined and shown to the model, and each of its calls reads back from its own tokens.
import { isObject, parseObject } from "../../dialects/json-text.ts";
import type { Conversation, ParsedCompletion, Renderer, TextCodec } from "../../render/renderer.ts";
import { sameMessage } from "../../trace/identity.ts";
import type { JsonObject } from "../../trace/json.ts";
import type { Message, Tool, ToolCall } from "../../trace/message.ts";
import type { ReplySpan, TrainingRow } from "../training-data/example.ts";
import { atToken, type Finding, tokenAtText } from "./fault.ts";

type SpelledRow = TrainingRow & { conversation: Conversation };

const NULL_KEYS = "Arrow adds such keys to a column of objects: store JSON text instead.";

export function* definitionFindings(tools: readonly Tool[]): Generator<Finding> {
  const kind = "tool_definition";
  for (const [index, { name, description, parameters = "" }] of tools.entries()) {
    if (!description?.trim()) yield { kind, message: `The tool ${name} has no description.` };
    if (!parseObject(parameters)) yield { kind, message: `The tool ${name} has no parameter schema.` };
    const [stray] = Object.entries(propertiesOf(parameters)).find(([, schema]) => schema === null) ?? [];
    if (stray) yield { kind, message: `The tool ${name} has null as the schema of "${stray}". ${NULL_KEYS}` };
    if (tools.findIndex((tool) => tool.name === name) < index) yield { kind, message: `Two tools are named ${name}.` };
  }
}

function propertiesOf(parameters = ""): JsonObject {
  const properties = parseObject(parameters)?.properties;
  return isObject(properties) ? properties : {};
}

function parameterNames({ parameters }: Tool): string[] {
  return Object.entries(propertiesOf(parameters)).flatMap(([name, schema]) => (schema === null ? [] : [name]));
}

/** What is left of a text however a template quotes, escapes or wraps it. */
function letters(text: string): string {
  return text.normalize("NFKC").replace(/\\+(?:u[\da-f]{4}|[nrtbf])|&#?\w+;|[^a-z\d]/gi, "");
}

/** The first part of a tool that the prompt lacks, in words. */
export function unshownTool(tools: readonly Tool[], prompt: string): string | undefined {
  const shown = tools.length > 0 ? letters(prompt) : "";
  const lacks = (text = ""): boolean => !shown.includes(letters(text));
  for (const tool of tools) {
    if (lacks(tool.name)) return `the tool ${tool.name}`;
    if (lacks(tool.description)) return `the description of the tool ${tool.name}`;
    const parameter = parameterNames(tool).find(lacks);
    if (parameter) return `the parameter ${parameter} of the tool ${tool.name}`;
  }
  return undefined;
}

export function* listingFindings(codec: TextCodec, { tokens, conversation, replies }: SpelledRow): Generator<Finding> {
  if (conversation.tools.length === 0 || !replies[0]) return;
  const missing = unshownTool(conversation.tools, codec.decode(tokens.subarray(0, replies[0].start)));
  const message = `The rendered prompt lacks ${missing}.`;
  if (missing) yield { kind: "tool_not_rendered", message, ...atToken(codec, tokens, replies[0].opening) };
}

/** The message that the gateway would make of a reply's ids. */
export function parseReply(
  renderer: Renderer,
  conversation: Conversation,
  tokens: Uint32Array,
  { opening, start, end }: Pick<ReplySpan, "opening" | "start" | "end">,
  stopStrings: readonly string[] = [],
): ParsedCompletion {
  const parser = renderer.parser(conversation, tokens.subarray(opening, start), stopStrings);
  for (const token of tokens.subarray(start, end)) if (parser.stopString === undefined) parser.push(token);
  return parser.finish();
}

/** Ids are no part of what a model writes. */
export function sameCalls(a: Message, b: Message): boolean {
  const bare = ({ toolCalls }: Message): Message => ({
    role: "assistant",
    content: "",
    toolCalls: toolCalls?.map((call) => ({ ...call, id: "" })),
  });
  return sameMessage(bare(a), bare(b));
}

function isEncodedTwice({ arguments: text }: ToolCall): boolean {
  const inner = parseObject(`{"value":${text}}`)?.value;
  return typeof inner === "string" && /^\s*["{]/.test(inner);
}

/** What is wrong with a call that a person or a program wrote as an example. */
function flawIn(call: ToolCall, { tools, messages }: Conversation): Finding | undefined {
  const tool = tools.find(({ name }) => name === call.name);
  const values = parseObject(call.arguments.trim() || "{}");
  const known = tool ? parameterNames(tool) : [];
  const stray = Object.keys(values ?? {}).find((key) => values![key] === null && !known.includes(key));
  if (tool && values && stray === undefined) return undefined;
  // A conversation may show a bad call so as to show the recovery from it.
  const result = messages.find(({ toolCallId }) => toolCallId === call.id)?.content;
  if (typeof result === "string" && /^\W*error\b/i.test(result)) return undefined;
  if (!tool) return { kind: "tools", message: `It calls ${call.name}, which is not among its tools.` };
  if (!values) return { kind: "tool_call", message: `The arguments of a call to ${call.name} are no JSON object.` };
  return {
    kind: "tool_call",
    message: `A call to ${call.name} has a null "${stray}" that its schema lacks. ${NULL_KEYS}`,
  };
}

/** Without `exemplary`, a call to a tool that does not exist is the model's own doing, and no fault of the data. */
export function* callFindings(renderer: Renderer, row: SpelledRow, exemplary: boolean): Generator<Finding> {
  const { tokens, conversation } = row;
  const spans = new Map(row.replies.map((span) => [span.index, span]));
  const messages = conversation.messages.slice(0, (row.replies.at(-1)?.index ?? -1) + 1);
  let earlier = 0;
  for (const [index, message] of messages.entries()) {
    const span = spans.get(index);
    const from = span?.start ?? earlier;
    earlier = span?.end ?? earlier;
    // What an engine sampled is the model's own text, and is checked against its ids elsewhere.
    if (!message.toolCalls?.length || (span && !row.rendered)) continue;
    function at(text: string): Pick<Finding, "token" | "context"> {
      return atToken(renderer.tokenizer, tokens, tokenAtText(renderer.tokenizer, tokens, text, from));
    }
    const twice = message.toolCalls.find(isEncodedTwice);
    if (twice) {
      const problem = `The arguments of a call to ${twice.name} are JSON inside a JSON string.`;
      yield { kind: "double_encoded", message: problem, ...at('\\"') };
      continue;
    }
    const flaws = message.toolCalls.map((call) => ({ call, flaw: flawIn(call, conversation) }));
    for (const { call, flaw } of flaws) if (flaw && exemplary) yield { ...flaw, ...at(call.name) };
    const readable = message.toolCalls.every(
      (call) => conversation.tools.some(({ name }) => name === call.name) && parseObject(call.arguments.trim() || "{}"),
    );
    // A reply that was cut off has no stop token, which is what closes a call in some formats.
    if (!span || !readable || !renderer.stopTokens.includes(tokens[span.end - 1]!)) continue;
    const read = parseReply(renderer, conversation, tokens, span).message;
    if (sameCalls(message, read)) continue;
    const problem = `messages[${index}] has ${spelled(message)}, but its tokens read back as ${spelled(read)}.`;
    yield { kind: "tool_call", message: problem, ...at(message.toolCalls[0]!.name) };
  }
}

function spelled({ toolCalls = [] }: Message): string {
  return toolCalls.map((call) => `${call.name}(${call.arguments.slice(0, 200)})`).join(", ") || "no call";
}
