import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BYTE_CHARACTERS } from "../../src/render/tokenizer/byte-level.ts";

/** ChatML with tools and reasoning. Like Qwen3's, it erases the reasoning that precedes the last user message. */
export const TINY_TEMPLATE = String.raw`
{%- set seen = namespace(user=-1) %}
{%- for message in messages %}{% if message.role == "user" %}{% set seen.user = loop.index0 %}{% endif %}{% endfor %}
{%- if tools %}
  {{- "<|im_start|>tools\n" }}
  {%- for tool in tools %}{{ tool.function | tojson }}{{ "\n" }}{% endfor %}
  {{- "<|im_end|>\n" }}
{%- endif %}
{%- for message in messages %}
  {{- "<|im_start|>" + message.role + "\n" }}
  {%- if message.reasoning_content and loop.index0 > seen.user %}
    {{- "<think>\n" + message.reasoning_content + "\n</think>\n\n" }}
  {%- endif %}
  {{- message.content }}
  {%- for call in message.tool_calls or [] %}
    {%- if message.content or not loop.first %}{{ "\n" }}{% endif %}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson }}
    {{- "}\n</tool_call>" }}
  {%- endfor %}
  {{- "<|im_end|>\n" }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- "<|im_start|>assistant\n" }}
  {%- if enable_thinking is false %}{{ "<think>\n\n</think>\n\n" }}{% endif %}
{%- endif %}`;

/** ChatML with neither tools nor reasoning, so that the built-in tool convention applies. */
export const PLAIN_TEMPLATE = String.raw`
{%- for message in messages %}{{ "<|im_start|>" + message.role + "\n" + message.content + "<|im_end|>\n" }}{% endfor %}
{%- if add_generation_prompt %}{{ "<|im_start|>assistant\n" }}{% endif %}`;

const MERGES = "h e,he l,l o,hel lo,u s,e r,us er,a s,as s,i s,ass is,a n,an t,t ant,assis tant,Ċ Ċ"
  .split(",")
  .map((pair) => pair.split(" "));
const VOCABULARY = [...BYTE_CHARACTERS, ...MERGES.map((pair) => pair.join(""))];
const SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];
const ORDINARY = ["<think>", "</think>", "<tool_call>", "</tool_call>"];

/** The id of one token, such as `hel`, `lo`, `hello` or `<|im_end|>`. A single byte's id is its value. */
export function tinyId(token: string) {
  const id = [...VOCABULARY, ...SPECIAL, ...ORDINARY].indexOf(token);
  if (id < 0) throw new Error(`the tiny tokenizer has no token ${token}`);
  return id;
}

interface TinyOptions {
  template?: string;
  /** In place of the ChatML control tokens, and of the think and tool-call tokens. */
  special?: string[];
  ordinary?: string[];
  /** Further ASCII entries of the vocabulary, which no merge reaches. They come before the added tokens. */
  pieces?: string[];
  /** Further keys of tokenizer_config.json. */
  config?: object;
}

/** Writes a byte-level BPE tokenizer and its chat template into a model folder. */
export function writeTinyTokenizer(folder: string, options: TinyOptions = {}) {
  const { template = TINY_TEMPLATE, special = SPECIAL, ordinary = ORDINARY, pieces = [], config } = options;
  const entries = [
    ...VOCABULARY,
    ...pieces.map((piece) => piece.replace(/./gs, (one) => BYTE_CHARACTERS[one.charCodeAt(0)]!)),
  ];
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: true };
  const added = [...special, ...ordinary].map((content, index) => ({
    id: entries.length + index,
    content,
    special: index < special.length,
    single_word: false,
    lstrip: false,
    rstrip: false,
    normalized: false,
  }));
  const vocab = Object.fromEntries(entries.map((token, id) => [token, id]));
  const files = {
    "tokenizer.json": {
      version: "1.0",
      added_tokens: added,
      pre_tokenizer: byteLevel,
      decoder: byteLevel,
      model: { type: "BPE", vocab, merges: MERGES },
    },
    "tokenizer_config.json": {
      tokenizer_class: "PreTrainedTokenizerFast",
      eos_token: "<|im_end|>",
      chat_template: template,
      ...config,
    },
  };
  mkdirSync(folder, { recursive: true });
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), JSON.stringify(content));
  return { vocabSize: entries.length + added.length };
}
