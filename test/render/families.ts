import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadRenderer } from "../../src/render/load-renderer.ts";
import { scratchFolder } from "../support/scratch.ts";
import { writeTinyTokenizer } from "../support/tiny-tokenizer.ts";
import { readShared } from "./support.ts";

const CHATML = "<|im_start|> <|im_end|> <tool_call> </tool_call>";
const QWEN3 = `${CHATML} <think> </think> <tool_response> </tool_response>`;
const DEEPSEEK = `<｜begin▁of▁sentence｜> <｜end▁of▁sentence｜> <｜User｜> <｜Assistant｜> <｜tool▁sep｜> ${[
  ..."calls call outputs output".split(" ").flatMap((part) => [`<｜tool▁${part}▁begin｜>`, `<｜tool▁${part}▁end｜>`]),
].join(" ")}`;

/** The control tokens of each shared template's model. */
const CONTROLS = {
  "qwen2.5": CHATML,
  qwen3: QWEN3,
  "qwen3-trl-training": QWEN3,
  "qwen3-coder": QWEN3,
  "qwen3.5": QWEN3,
  "hermes-3": `<|begin_of_text|> ${CHATML}`,
  "llama3.1": "<|begin_of_text|> <|start_header_id|> <|end_header_id|> <|eot_id|> <|eom_id|> <|python_tag|>",
  "mistral-nemo":
    "<s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_CALLS] [TOOL_RESULTS] [/TOOL_RESULTS]",
  gemma3: "<bos> <eos> <start_of_turn> <end_of_turn>",
  gemma4:
    '<bos> <eos> <|turn> <turn|> <|tool> <tool|> <|tool_call> <tool_call|> <|tool_response> <tool_response|> <|"|> <|channel> <channel|> <|think|>',
  "deepseek-v3": DEEPSEEK,
  "deepseek-v3.1": `${DEEPSEEK} <think> </think>`,
  "glm-4.5":
    "[gMASK] <sop> <|system|> <|user|> <|assistant|> <|observation|> <think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value> <tool_response> </tool_response>",
  "kimi-k2":
    "<|im_system|> <|im_user|> <|im_assistant|> <|im_middle|> <|im_end|> <|tool_calls_section_begin|> <|tool_calls_section_end|> <|tool_call_begin|> <|tool_call_argument_begin|> <|tool_call_end|>",
  "gpt-oss": "<|startoftext|> <|start|> <|end|> <|message|> <|channel|> <|constrain|> <|call|> <|return|>",
  "phi-3.5": "<s> <|endoftext|> <|system|> <|user|> <|assistant|> <|end|>",
};

export type Family = keyof typeof CONTROLS;
export const FAMILIES = Object.keys(CONTROLS) as Family[];
export const controlsOf = (family: Family) => CONTROLS[family].split(" ");

/** A real template over the tiny tokenizer, with that model's control tokens added. */
export function familyRenderer(family: Family) {
  const folder = scratchFolder();
  const { special_tokens } = JSON.parse(readShared("templates/index.json"))[family];
  writeTinyTokenizer(folder, {
    special: controlsOf(family),
    ordinary: [],
    config: { eos_token: null, ...special_tokens },
  });
  writeFileSync(join(folder, "chat_template.jinja"), readShared(`templates/${family}.jinja`));
  return loadRenderer(folder);
}
