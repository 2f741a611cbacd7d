// The checks that every row gets. They read the rows that training will use, and render nothing twice.
import type { Conversation, Renderer } from "../../render/renderer.ts";
import { textOf } from "../../trace/message.ts";
import type { Example, RenderingModel, TrainingRow } from "../training-data/example.ts";
import { maskOf } from "../training-data/render-turns.ts";
import { contextFindings, type EnvContext } from "./env-context.ts";
import { atToken, type Fault, type Finding, tokenAtText } from "./fault.ts";
import { generationPromptsOf } from "./generation-prompts.ts";
import { sampleFindings } from "./sample-checks.ts";
import { callFindings, definitionFindings, listingFindings } from "./tool-checks.ts";

export interface CheckOptions {
  /** A longer row is `truncated`. */
  contextLength?: number;
  /** A row must fit one of these. */
  expected?: readonly EnvContext[];
}

/** `rows` are what `trainingRows` made of the example, or the chosen and then the rejected row of a preference. */
export async function checkExample(
  model: RenderingModel,
  example: Example,
  rows: readonly TrainingRow[],
  options: CheckOptions = {},
): Promise<Fault[]> {
  const findings = example.kind === "tokens" ? await sampleFindings(model, example) : [];
  if (example.kind === "chat" && rows.length === 0) {
    findings.push({ kind: "mask", message: "No token bears loss: it has no reply to train on." });
  }
  const recorded = example.kind === "trace" && example.trace.nodes.some((node) => node.sampled);
  for (const [number, row] of rows.entries()) {
    findings.push(...(await lengthAndBosFindings(model.renderer, row, example.kind !== "trace", options)));
    // Either side of a pair may hold a bad call, since the chosen one need only be the better.
    const exemplary = !recorded && (example.kind !== "preference" || (number === 0 && example.tools.length === 0));
    if (row.conversation) findings.push(...(await rowFindings(model, row, row.conversation, exemplary, options)));
  }
  const distinct = findings.filter(
    ({ message }, at) => findings.findIndex((other) => other.message === message) === at,
  );
  return distinct.map((finding) => ({ place: example.place, ...finding }));
}

async function lengthAndBosFindings(
  renderer: Renderer,
  { tokens, conversation }: TrainingRow,
  fromFile: boolean,
  { contextLength = Infinity }: CheckOptions,
): Promise<Finding[]> {
  const { tokenizer } = renderer;
  const findings: Finding[] = [];
  if (tokens.length > contextLength) {
    const message = `It has ${tokens.length} tokens, so a limit of ${contextLength} would cut it short.`;
    findings.push({ kind: "truncated", message, ...atToken(tokenizer, tokens, contextLength) });
  }
  const first = tokenizer.decode(tokens.subarray(0, 1));
  const repeated = tokens.length > 1 && tokens[0] === tokens[1];
  const spelled = fromFile && conversation?.messages[0] && textOf(conversation.messages[0]).startsWith(first);
  // Only a control token is encoded otherwise as text than as markup.
  if ((repeated || spelled) && (await renderer.encodeText(first)).at(-1) !== tokens[0]) {
    const message = repeated
      ? `It begins with ${first} twice. Encode a rendered prompt without adding special tokens.`
      : `Its first message begins with ${first}, which the template adds too. Give messages, not a rendered prompt.`;
    const token = repeated ? 1 : tokenAtText(tokenizer, tokens, textOf(conversation!.messages[0]!).trim(), 1);
    findings.push({ kind: "double_bos", message, ...atToken(tokenizer, tokens, token) });
  }
  return findings;
}

async function rowFindings(
  model: RenderingModel,
  row: TrainingRow,
  conversation: Conversation,
  exemplary: boolean,
  { expected = [] }: CheckOptions,
): Promise<Finding[]> {
  const { renderer } = model;
  const { tokens, mask, replies } = row;
  const spelled = { ...row, conversation };
  const asked = { ...conversation, messages: conversation.messages.slice(0, replies[0]!.index) };
  const findings = [
    ...(await contextFindings(renderer, asked, expected)),
    ...definitionFindings(conversation.tools),
    ...listingFindings(renderer.tokenizer, spelled),
    ...callFindings(renderer, spelled, exemplary),
  ];
  const { missing } = await generationPromptsOf(model);
  if (missing) {
    const message = `The template writes no generation prompt, although its answers begin with ${JSON.stringify(missing)}.`;
    findings.push({ kind: "generation_prompt", message, ...atToken(renderer.tokenizer, tokens, replies[0]!.start) });
  }
  const wanted = maskOf(tokens.length, replies);
  const wrong = mask.length === tokens.length ? wanted.findIndex((value, at) => value !== mask[at]) : mask.length;
  if (wrong >= 0) {
    const message = "The mask is not on the replies and their stop tokens.";
    findings.push({ kind: "mask", message, ...atToken(renderer.tokenizer, tokens, wrong) });
  }
  return findings;
}
