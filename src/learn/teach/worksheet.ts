// A small model cannot be told to write prompts or to classify, but it can carry on a list of worked examples.
// The base model fills in worksheets, so that earlier lessons do not colour them.
import type { SampleRequest } from "../../engines/sampler.ts";
import { sum } from "../../trace/arithmetic.ts";
import { complete, queryOf, renderPrompt, type TrainableModel, textOfCompletion } from "../sequences.ts";

/** Labelled lines, in order. */
type Entry = Record<string, string>;

export interface Worksheet {
  task: string;
  examples: Entry[];
  /** The label of each entry's last line, which the model writes. */
  blank: string;
}

interface Filling extends Partial<Pick<SampleRequest, "temperature" | "minP" | "seed">> {
  maxTokens: number;
  /** The first words of the line. */
  start?: string;
}

/** Undefined if the line does not end within `maxTokens`. */
export async function fillIn(
  model: TrainableModel,
  sheet: Worksheet,
  given: Entry,
  { start, ...sampling }: Filling,
): Promise<string | undefined> {
  const prompt = await promptOf(model, sheet, given, start ? ` ${start}` : "");
  const tokens = await complete(model, { prompt, ...sampling }, /\n/);
  const [line, ...rest] = `${start ?? ""}${textOfCompletion(model, tokens)}`.split("\n");
  return rest.length > 0 || tokens.length < sampling.maxTokens ? line!.trim() || undefined : undefined;
}

/** For each entry, the logprob that the model would write its `line`. */
export async function scoreLines(
  model: TrainableModel,
  sheet: Worksheet,
  entries: { given: Entry; line: string }[],
): Promise<number[]> {
  const queries = entries.map(async ({ given, line }) =>
    queryOf(await promptOf(model, sheet, given, ""), await model.renderer.encodeText(` ${line}\n`)),
  );
  const scores = await model.learner.score(await Promise.all(queries));
  return scores.map(({ logprobs }) => sum(logprobs));
}

async function promptOf(model: TrainableModel, sheet: Worksheet, given: Entry, start: string): Promise<Uint32Array> {
  const text = `${[...sheet.examples, given].map(linesOf).join("\n\n")}\n${sheet.blank}:${start}`;
  const opening = await renderPrompt(model, sheet.task);
  return Uint32Array.of(...opening, ...(await model.renderer.encodeText(text)));
}

function linesOf(entry: Entry): string {
  return Object.entries(entry)
    .map(([label, text]) => `${label}: ${text.replace(/\s+/g, " ")}`)
    .join("\n");
}
