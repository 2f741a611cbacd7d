import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UsageError } from "../trace/errors.ts";
import type { AddedToken, TokenizerFile } from "./tokenizer/tokenizer-file.ts";

type Config = Record<string, unknown>;

/** What a model's folder says about its text. */
export interface ModelFiles {
  tokenizer: TokenizerFile;
  template: string;
  /** A second template that some models have for conversations with tools. */
  toolTemplate: string | undefined;
  /** `bos_token`, `eos_token` and their like, which templates read. */
  specialTokens: Record<string, string>;
  eosIds: number[];
}

async function readText(folder: string, name: string): Promise<string | undefined> {
  try {
    return new TextDecoder().decode(await readFile(join(folder, name)));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new UsageError(`Cannot read ${join(folder, name)}: ${messageOf(error)}`);
  }
}

async function readJson<Shape = Config>(folder: string, name: string): Promise<Shape | undefined> {
  const text = await readText(folder, name);
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    throw new UsageError(`${join(folder, name)} is not valid JSON: ${messageOf(error)}`);
  }
}

function specialTokensIn(config: Config | undefined): Record<string, string> {
  const tokens: Record<string, string> = {};
  for (const [name, value] of Object.entries(config ?? {})) {
    const spelling = (value as Config | null)?.content ?? value;
    if (name.endsWith("_token") && typeof spelling === "string") tokens[name] = spelling;
  }
  return tokens;
}

/** transformers also adds the tokens that only tokenizer_config.json lists. */
function addedTokensOf(listed: AddedToken[], config: Config | undefined): AddedToken[] {
  const known = new Set(listed.map(({ id }) => id));
  const configured = Object.entries((config?.added_tokens_decoder ?? {}) as Record<string, AddedToken>);
  const defaults = { special: false, single_word: false, lstrip: false, rstrip: false, normalized: false };
  const others = configured.map(([id, token]) => ({ ...defaults, ...token, id: Number(id) }));
  return [...listed, ...others.filter(({ id }) => !known.has(id))];
}

/** Templates by name. As in transformers, files of their own win over tokenizer_config.json. */
async function readTemplates(folder: string, config: Config | undefined): Promise<Record<string, string | undefined>> {
  const standalone = await readText(folder, "chat_template.jinja");
  if (standalone !== undefined) {
    return { default: standalone, tool_use: await readText(folder, "additional_chat_templates/tool_use.jinja") };
  }
  const listed = config?.chat_template ?? (await readJson(folder, "chat_template.json"))?.chat_template;
  if (Array.isArray(listed)) return Object.fromEntries(listed.map(({ name, template }) => [name, template]));
  return typeof listed === "string" ? { default: listed } : {};
}

export async function readModelFiles(folder: string, ownTemplate: string | undefined): Promise<ModelFiles> {
  const tokenizer = await readJson<Partial<TokenizerFile>>(folder, "tokenizer.json");
  if (!tokenizer?.model?.vocab) {
    throw new UsageError(
      `${folder} has no usable tokenizer.json. Name a Hugging Face model, or a folder that save_pretrained wrote.`,
    );
  }
  const config = await readJson(folder, "tokenizer_config.json");
  const templates = ownTemplate === undefined ? await readTemplates(folder, config) : { default: ownTemplate };
  if (!templates.default) {
    throw new UsageError(
      `${folder} has no chat template. Choose the model's chat or instruct version, or add a chat_template.jinja.`,
    );
  }
  const generation = await readJson(folder, "generation_config.json");
  const eos = generation?.eos_token_id ?? (await readJson(folder, "config.json"))?.eos_token_id;
  return {
    tokenizer: {
      ...tokenizer,
      model: tokenizer.model,
      added_tokens: addedTokensOf(tokenizer.added_tokens ?? [], config),
    },
    template: templates.default,
    toolTemplate: templates.tool_use,
    specialTokens: {
      ...specialTokensIn(await readJson(folder, "special_tokens_map.json")),
      ...specialTokensIn(config),
    },
    eosIds: [eos].flat().filter((id) => typeof id === "number"),
  };
}
