import { shuffled } from "../shuffled.ts";

export const FEWEST_PROMPTS = 4;
const HELD_OUT = 32;
const MOST_TRAINED = 128;

export interface Split {
  trained: string[];
  heldOut: string[];
}

/** Up to half are held out. No prompt is on both sides, even in another spelling. */
export function split(prompts: readonly string[], seed: number, mostHeldOut = HELD_OUT): Split {
  const all = shuffled(distinct(prompts), seed);
  const heldOut = all.splice(0, Math.min(mostHeldOut, Math.floor(all.length / 2)));
  return { trained: all.slice(0, MOST_TRAINED), heldOut };
}

/** The first of each set of prompts that differ only in case, punctuation, contractions or pleasantries. */
export function distinct(prompts: readonly string[]): string[] {
  const firsts = new Map<string, string>();
  for (const prompt of prompts) if (!firsts.has(gistOf(prompt))) firsts.set(gistOf(prompt), prompt);
  return [...firsts.values()];
}

export function gistOf(prompt: string): string {
  return prompt
    .normalize("NFKC")
    .toLowerCase()
    .replace(/['’](s|re|m)\b|\b(is|are|am|please|hello|hi|hey|so|sorry|well|by the way)\b/g, "")
    .replace(/[\p{P}\s]/gu, "");
}
