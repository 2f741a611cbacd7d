// llama-server sends nothing for a token that ends inside a UTF-8 character. The token that completes the character
// brings all of its bytes, and a count that shows how many tokens were held back. This finds those tokens again,
// with their logprobs, in the model's own lists of candidates.
import type { Step } from "./protocol.ts";

/** One of llama-server's `top_logprobs`. */
export interface Candidate {
  id: number;
  bytes: number[];
  logprob: number;
}

export interface Gap {
  /** How many tokens were held back. */
  hidden: number;
  /** Their bytes, followed by those of `last`. */
  bytes: Buffer;
  last: Step;
  /** Set where `last` is a stop token, which a list of candidates spells as nothing. */
  lastSpelling?: Buffer | undefined;
}

/** The `width` likeliest tokens after the text before the gap and then `tokens`, likeliest first. */
export type Rank = (tokens: number[], width: number) => Promise<Candidate[]>;

interface Spelling {
  steps: Step[];
  /** How far the logprob of the last token after these steps is from the one that the server reported. */
  error: number;
}

/** A sampled token is nearly always in the first list. The last is any whole vocabulary. */
const WIDTHS = [32, 2048, 2 ** 20];
/** The same logprob, computed in another batch, can differ by this much. */
const NOISE = 0.05;

function endsInsideCharacter(bytes: Buffer): boolean {
  for (let back = 1; back <= 3; back++) {
    const characterLength = Math.clz32(~((bytes.at(-back) ?? 0) << 24));
    if (characterLength > back && characterLength <= 4) return true;
  }
  return false;
}

async function* spellings(gap: Gap, rank: Rank, width: number, steps: Step[], used: number): AsyncGenerator<Spelling> {
  const tokens = steps.map(({ token }) => token);
  const candidates = await rank(tokens, width);
  if (steps.length === gap.hidden) {
    const last = candidates.find(({ id }) => id === gap.last.token);
    if (last && gap.bytes.subarray(used).equals(gap.lastSpelling ?? Buffer.from(last.bytes))) {
      yield { steps, error: Math.abs(last.logprob - gap.last.logprob) };
    }
    return;
  }
  for (const { id, bytes, logprob } of candidates) {
    const end = used + bytes.length;
    const fits = end > used && bytes.every((byte, index) => byte === gap.bytes[used + index]);
    if (!fits || !endsInsideCharacter(gap.bytes.subarray(0, end))) continue;
    const top = candidates.map((candidate) => ({ token: candidate.id, logprob: candidate.logprob }));
    yield* spellings(gap, rank, width, [...steps, { token: id, logprob, top }], end);
  }
}

/**
 * The bytes settle a single hidden token. Several may divide the bytes in more than one way, and then the true way
 * is the one after which the last token has the logprob that the server reported.
 */
export async function hiddenSteps(gap: Gap, rank: Rank): Promise<Step[] | undefined> {
  let best: Spelling | undefined;
  for (const width of WIDTHS) {
    for await (const spelling of spellings(gap, rank, width, [], 0)) {
      if (!best || spelling.error < best.error) best = spelling;
    }
    if (best && (gap.hidden === 1 || best.error < NOISE)) break;
  }
  return best?.steps;
}
