import { messageOf, UsageError } from "../trace/errors.ts";
import { readModelFiles } from "./model-files.ts";
import type { Conversation, Renderer } from "./renderer.ts";
import { TemplateRenderer } from "./template-renderer.ts";
import { Tokenizer } from "./tokenizer/tokenizer.ts";

/** As in transformers, a template named `tool_use` serves the conversations that have tools. */
function chosenByTools(plain: Renderer, withTools: Renderer): Renderer {
  function choose({ tools }: Conversation): Renderer {
    return tools.length > 0 ? withTools : plain;
  }
  return {
    tokenizer: plain.tokenizer,
    stopTokens: [...new Set([...plain.stopTokens, ...withTools.stopTokens])],
    encodeText: (text) => plain.encodeText(text),
    variablesForEffort: (effort) => plain.variablesForEffort(effort),
    render: (conversation) => choose(conversation).render(conversation),
    bridge: (conversation, after) => choose(conversation).bridge(conversation, after),
    completion: (conversation, index, prompt) => choose(conversation).completion(conversation, index, prompt),
    parser: (conversation, prompt, stopStrings) => choose(conversation).parser(conversation, prompt, stopStrings),
  };
}

/** The renderer of the model in `folder`. `options.template` is Jinja source to use in place of the model's own. */
export async function loadRenderer(folder: string, options: { template?: string } = {}): Promise<Renderer> {
  const files = await readModelFiles(folder, options.template);
  try {
    const tokenizer = new Tokenizer(files.tokenizer);
    const plain = new TemplateRenderer(files.template, files, tokenizer);
    if (files.toolTemplate === undefined) return plain;
    return chosenByTools(plain, new TemplateRenderer(files.toolTemplate, files, tokenizer));
  } catch (cause) {
    throw new UsageError(`Cannot use the tokenizer and chat template in ${folder}: ${messageOf(cause)}`, { cause });
  }
}
