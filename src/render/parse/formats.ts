// How each family of models writes tool calls and reasoning. A template's family is the first whose reader
// understands a call that the template itself wrote.
import type { ToolCall } from "../../trace/message.ts";
import { kimiId, nineCharacterId } from "./call-ids.ts";
import {
  type CallReader,
  readBareJson,
  readDeepSeek,
  readFencedDeepSeek,
  readGemma,
  readGlm,
  readJson,
  readKimi,
  readXml,
} from "./call-readers.ts";

interface Family {
  /** What is written before a call's name, and between the name and the arguments. It starts a forced call. */
  start: [beforeName: string, afterName: string];
  /** The rest of a call, for telling the model the format where its template does not. */
  example?: string;
  /** What must be written before an answer's text. */
  startAnswer?: string;
  /** What stands around the text before a call, where white space will not do. */
  aroundText?: [before: string, after: string];
  /** Tokens that end a turn, which a model's configuration may leave out. */
  stops?: string[];
  /** Tokens that end a turn by opening the next one. */
  handovers?: string[];
  /** The id that the template must be given for a call. */
  templateId?: (call: ToolCall, position: number) => string;
}

export interface TaggedFormat extends Family {
  kind: "tagged";
  open: string;
  /** Without one, a call runs to the end of the turn. */
  close?: string;
  /** Markers around calls that mean nothing more. */
  wrappers?: string[];
  /** The opening marker is ordinary text, and counts only at the start of a reply. */
  bare?: boolean;
  read: CallReader;
}

export type CallFormat = TaggedFormat | (Family & { kind: "channels" });

const TOOL_CALL_TAGS = { kind: "tagged", open: "<tool_call>", close: "</tool_call>" } as const;
const DEEPSEEK_TAGS = {
  kind: "tagged" as const,
  open: "<｜tool▁call▁begin｜>",
  close: "<｜tool▁call▁end｜>",
  wrappers: ["<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"],
};

export const FORMATS = {
  hermes: {
    ...TOOL_CALL_TAGS,
    read: readJson,
    start: ['<tool_call>\n{"name": "', '", "arguments":'],
    example: " {...}}\n</tool_call>",
  },
  qwenXml: { ...TOOL_CALL_TAGS, read: readXml, start: ["<tool_call>\n<function=", ">\n"] },
  glm: {
    ...TOOL_CALL_TAGS,
    read: readGlm,
    start: ["\n<tool_call>", "\n"],
    handovers: ["<|user|>", "<|observation|>"],
  },
  deepSeek: {
    ...DEEPSEEK_TAGS,
    read: readDeepSeek,
    start: ["<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>", "<｜tool▁sep｜>"],
    example: "{...}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
  },
  fencedDeepSeek: {
    ...DEEPSEEK_TAGS,
    read: readFencedDeepSeek,
    start: ["<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>", "\n```json\n"],
    example: "{...}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
  },
  kimi: {
    kind: "tagged",
    open: "<|tool_call_begin|>",
    close: "<|tool_call_end|>",
    wrappers: ["<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"],
    read: readKimi,
    start: ["<|tool_calls_section_begin|><|tool_call_begin|>functions.", ":"],
    templateId: kimiId,
  },
  gemma: {
    kind: "tagged",
    open: "<|tool_call>",
    close: "<tool_call|>",
    read: readGemma,
    start: ["<|tool_call>call:", "{"],
    handovers: ["<|tool_response>"],
  },
  mistral: {
    kind: "tagged",
    open: "[TOOL_CALLS]",
    read: readJson,
    start: ['[TOOL_CALLS][{"name": "', '", "arguments":'],
    templateId: nineCharacterId,
  },
  llama: {
    kind: "tagged",
    open: "{",
    bare: true,
    wrappers: ["<|python_tag|>"],
    read: readBareJson,
    start: ['{"name": "', '", "parameters":'],
    stops: ["<|eom_id|>"],
  },
  harmony: {
    kind: "channels",
    start: [" to=functions.", "<|channel|>commentary json<|message|>"],
    startAnswer: "<|channel|>final<|message|>",
    aroundText: ["<|channel|>commentary<|message|>", "<|end|><|start|>assistant"],
    stops: ["<|return|>", "<|call|>"],
  },
} satisfies Record<string, CallFormat>;

export interface ThoughtTags {
  open: string;
  close: string;
  /** What follows a thought whose tags stand on lines of their own. */
  gap: string;
}

export const THOUGHT_TAGS: ThoughtTags[] = [
  { open: "<think>", close: "</think>", gap: "\n\n" },
  { open: "<|channel>thought", close: "<channel|>", gap: "" },
];
