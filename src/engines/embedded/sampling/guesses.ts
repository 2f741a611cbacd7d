// Tool calls and other set phrases repeat, so what followed a few tokens before tends to follow them again. Guessed
// tokens run in one step instead of one each. A guess counts only where the sampler then chooses the same token.
import { LRUCache } from "lru-cache";

export const GUESS_CONTEXT = 4;
const MOST_CONTEXTS = 65_536;
/** A wrong guess wastes a row, which costs a little more than a right one saves. */
const LEAST_CHANCE = 0.6;
/** From two rows to about a dozen, a step's time goes on reading the weights, and another row adds little. */
const SMALL_BATCH = { fewest: 2, most: 4, leastChance: 0.25 };
const FIRST_CHANCE = 0.5;
/** The weight of the latest outcome in a follower's chance. */
const RECENCY = 0.25;
const CHANCE_TO_REPLACE = 0.3;

export class Guesses {
  readonly #followers = new LRUCache<string, { token: number; chance: number }>({ max: MOST_CONTEXTS });

  /** `context` is the last `GUESS_CONTEXT` tokens. Requests with different salts learn nothing from each other. */
  note(salt: string | undefined, context: readonly number[], token: number): void {
    const key = keyOf(salt, context);
    const follower = this.#followers.get(key);
    if (follower) follower.chance += RECENCY * (Number(follower.token === token) - follower.chance);
    if (!follower || follower.chance < CHANCE_TO_REPLACE) this.#followers.set(key, { token, chance: FIRST_CHANCE });
  }

  /** Up to `most` tokens, for as long as all of them are likely enough to be right. */
  after(salt: string | undefined, context: readonly number[], most: number, batchSize = 1): number[] {
    const isSmall = batchSize >= SMALL_BATCH.fewest && batchSize <= SMALL_BATCH.most;
    const leastChance = isSmall ? SMALL_BATCH.leastChance : LEAST_CHANCE;
    const tokens = [...context];
    for (let chance = 1; tokens.length < context.length + most; ) {
      const follower = this.#followers.get(keyOf(salt, tokens.slice(-GUESS_CONTEXT)));
      chance *= follower?.chance ?? 0;
      if (!follower || chance < leastChance) break;
      tokens.push(follower.token);
    }
    return tokens.slice(context.length);
  }
}

function keyOf(salt: string | undefined, context: readonly number[]): string {
  return JSON.stringify([salt, context]);
}
