import { fail } from "./errors.ts";

/** Levels of arrays and objects in data. */
export const MAX_NESTING = 500;
/** Macros and recursive loops in progress. Python's own stack ends at about this depth. */
export const MAX_CALL_DEPTH = 256;
/** The limit of Jinja's sandbox. */
export const MAX_RANGE = 100_000;
/** Python refuses to read or print longer integers. */
export const MAX_INTEGER_DIGITS = 4300;

/** Published templates have tens of thousands of characters at most. */
export const MAX_SOURCE_LENGTH = 2 ** 20;

const MAX_TEXT_LENGTH = 2 ** 25;
const MAX_STEPS = 50_000_000;
const CHARACTERS_PER_STEP = 8;
export const STEPS_PER_OBJECT = 6;

// Rendering is synchronous, so one counter serves every template.
let stepsLeft = MAX_STEPS;

export function resetSteps(): void {
  stepsLeft = MAX_STEPS;
}

/** Charges for work: a step is about one expression evaluated, or one item visited. */
export function spend(steps: number): void {
  stepsLeft -= steps;
  // A NaN, which arithmetic on infinite sizes gives, must not switch the limit off.
  if (!(stepsLeft >= 0)) fail(`rendering takes more than ${MAX_STEPS} steps`);
}

export function stepsForText(text: string): number {
  return Math.floor(text.length / CHARACTERS_PER_STEP);
}

export function spendOnText(text: string): void {
  spend(1 + stepsForText(text));
}

/** Multiplying, dividing or printing an integer takes time that grows with the square of its length. */
export function spendOnInteger(value: bigint): void {
  spend(Number.isFinite(Number(value)) ? 20 : 2000);
}

/** Charges for something that may stay in memory, so that the steps run out before the heap does. */
export function spendOnObjects(count: number): void {
  spend(count * STEPS_PER_OBJECT);
}

export function checkTextLength(length: number): void {
  if (length > MAX_TEXT_LENGTH) fail(`a text grows past ${MAX_TEXT_LENGTH} characters`);
}
