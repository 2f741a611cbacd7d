import type { Architecture } from "../architecture.ts";
import { NO_PARENT } from "../attention-blocks.ts";

/** A token whose keys and values are in the cache, after one particular prefix. */
export interface CachedToken {
  slot: number;
  key: string;
  /** How many running sequences pass through it. */
  holders: number;
}

export function cacheBytesPerToken({ layers, keyHeads, headSize }: Architecture): number {
  return 2 * layers * keyHeads * headSize * Float32Array.BYTES_PER_ELEMENT;
}

/**
 * The cache's slots as a tree of tokens, so that sequences with a common prefix share its keys and values.
 * A sequence holds its path. Once released, tokens stay for later requests until they are the oldest in the way.
 */
export class PrefixCache {
  readonly parents: Int32Array;
  readonly #mostIdle: number;
  readonly #tokens = new Map<string, CachedToken>();
  /** Oldest first. A token always comes before its ancestors, so the first is a leaf. */
  readonly #idle = new Set<CachedToken>();
  readonly #freeSlots: number[] = [];

  constructor(capacity: number, mostIdle: number) {
    this.parents = new Int32Array(capacity);
    this.#mostIdle = mostIdle;
  }

  /** How many more tokens can be held. */
  get room(): number {
    return this.parents.length - this.#tokens.size + this.#idle.size;
  }

  /** Adds `token` to a path, and says whether its keys and values were already there. Paths in different scopes share nothing. */
  extend(path: CachedToken[], scope: string, token: number): boolean {
    const parent = path.at(-1);
    const key = keyOf(parent?.slot, scope, token);
    const found = this.#tokens.get(key);
    const cached = found ?? { slot: this.#takeSlot(), key, holders: 0 };
    this.#tokens.set(key, cached);
    this.parents[cached.slot] = parent?.slot ?? NO_PARENT;
    cached.holders++;
    this.#idle.delete(cached);
    path.push(cached);
    return found !== undefined;
  }

  /** The slots of as many of these tokens as are here. It holds none of them. */
  slotsOf(scope: string, tokens: readonly number[]): number[] {
    const slots: number[] = [];
    for (const token of tokens) {
      const cached = this.#tokens.get(keyOf(slots.at(-1), scope, token));
      if (!cached) break;
      slots.push(cached.slot);
    }
    return slots;
  }

  /** Cuts the path down to its first `kept` tokens. */
  release(path: CachedToken[], kept = 0): void {
    for (const cached of path.splice(kept).reverse()) if (--cached.holders === 0) this.#idle.add(cached);
    this.evict(this.#idle.size - this.#mostIdle);
  }

  /** Drops up to `count` of the tokens that nobody holds, oldest first. */
  evict(count: number): void {
    let left = count;
    for (const cached of this.#idle) {
      if (left-- <= 0) return;
      this.#idle.delete(cached);
      this.#tokens.delete(cached.key);
      this.#freeSlots.push(cached.slot);
    }
  }

  #takeSlot(): number {
    if (this.#tokens.size === this.parents.length) this.evict(1);
    return this.#freeSlots.pop() ?? this.#tokens.size;
  }
}

function keyOf(parentSlot: number | undefined, scope: string, token: number): string {
  return parentSlot === undefined ? `:${scope} ${token}` : `${parentSlot} ${token}`;
}
