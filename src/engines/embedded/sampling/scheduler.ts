// Continuous batching. A step takes the sequences of one version, and runs the next token of each and any guesses at
// those after it, along with as much of any new prompts as fits. Versions take turns.
import type { SampledTokens, SampleEnd, SampleRequest } from "../../sampler.ts";
import type { Model } from "../model.ts";
import { streamKey } from "../random.ts";
import type { Allocate, Tensors } from "../tensor.ts";
import type { LoadedVersion } from "../versions.ts";
import { chooseToken, coldnessOf, type Distribution } from "./choose-token.ts";
import { GUESS_CONTEXT, Guesses } from "./guesses.ts";
import type { CachedToken, PrefixCache } from "./prefix-cache.ts";
import { type CachedLayers, planStep, predict, type Row } from "./step.ts";

const MOST_RUNNING = 64;
const MOST_ROWS = 512;
/** A step of this many rows gains little from more, and each guess needs a row of logits. */
const MOST_ROWS_WITH_GUESSES = 192;
const LONGEST_GUESS = 16;

export interface Job {
  request: Omit<SampleRequest, "signal"> & { seed: number };
  /** Absent for the base model. */
  version: LoadedVersion | undefined;
  onTokens(tokens: SampledTokens): void;
  signal: AbortSignal;
}

interface Sequence extends Job {
  reply: number[];
  /** The part of the prompt and reply that is in the cache. */
  path: CachedToken[];
  cachedTokens: number;
  lastStep: number;
  resolve(end: SampleEnd): void;
  reject(error: unknown): void;
}

/** A row whose next token a sequence wants, with the guess that the row after it rests on. */
interface Prediction {
  sequence: Sequence;
  row: number;
  guess: number | undefined;
}

export class Scheduler {
  readonly #model: Model;
  readonly #layers: CachedLayers;
  readonly #cache: PrefixCache;
  readonly #guesses = new Guesses();
  /** Both oldest first. A sequence that waits holds nothing in the cache. */
  readonly #running = new Set<Sequence>();
  #waiting: Sequence[] = [];
  #steps = 0;
  #active = false;

  constructor(model: Model, layers: CachedLayers, cache: PrefixCache) {
    this.#layers = layers;
    this.#model = model;
    this.#cache = cache;
  }

  sample(job: Job): Promise<SampleEnd> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ ...job, reply: [], path: [], cachedTokens: 0, lastStep: this.#steps, resolve, reject });
      if (!this.#active) void this.#work();
    });
  }

  /** Each layer's keys and values for as many of these tokens as requests without a salt have left in the cache. */
  copyCached(version: Job["version"], tokens: readonly number[], allocate: Allocate): Promise<Tensors[] | undefined> {
    return this.#model.turns.take(async () => {
      const slots = this.#cache.slotsOf(scopeOf(version, undefined), tokens);
      return slots.length > 0 ? this.#layers.copy?.(slots, allocate) : undefined;
    });
  }

  async #work(): Promise<void> {
    this.#active = true;
    // Requests that were sent together start together.
    await new Promise(setImmediate);
    while (this.#running.size + this.#waiting.length > 0) {
      await this.#model.turns.take(() => this.#step()).catch((error) => this.#abandon(error));
    }
    this.#active = false;
  }

  async #step(): Promise<void> {
    this.#dropCancelled();
    this.#fitToCache();
    const batch = this.#nextBatch();
    if (batch.length === 0) return;
    const { rows, predictions } = this.#plan(batch);
    const readouts = [...new Set(predictions.map(({ row }) => row))];
    const step = planStep(this.#model, this.#cache.parents, rows, readouts);
    const hidden = await this.#layers.run(batch[0]!.version?.lora, step);
    if (predictions.length === 0) return;
    const wanted = predictions.map(({ sequence, row }) => ({
      row: readouts.indexOf(row),
      coldness: coldnessOf(sequence.request.temperature),
    }));
    this.#follow(predictions, await predict(this.#model, hidden, wanted));
  }

  /** Takes each sequence forward for as long as it chooses what was guessed. */
  #follow(predictions: Prediction[], distributions: Distribution[]): void {
    const parted = new Set<Sequence>();
    const noted = new Set<number>();
    for (const [index, { sequence, row, guess }] of predictions.entries()) {
      if (parted.has(sequence) || !this.#running.has(sequence)) continue;
      const { request, reply, path } = sequence;
      try {
        const context = contextOf(sequence);
        const token = this.#advance(sequence, distributions[index]!);
        // Rollouts that share a row are one sighting, not several.
        if (!noted.has(row)) this.#guesses.note(request.cacheSalt, context, token);
        noted.add(row);
        if (token === guess) continue;
        parted.add(sequence);
        this.#cache.release(path, request.prompt.length + reply.length - 1);
      } catch (error) {
        this.#leave(sequence);
        sequence.reject(error);
      }
    }
  }

  #dropCancelled(): void {
    for (const sequence of [...this.#running, ...this.#waiting]) {
      if (!sequence.signal.aborted) continue;
      this.#leave(sequence);
      sequence.reject(sequence.signal.reason);
    }
    this.#waiting = this.#waiting.filter(({ signal }) => !signal.aborted);
  }

  /** Makes sure that every running sequence has room for its next token. The newest give way, and start over later. */
  #fitToCache(): void {
    let needed = [...this.#running].reduce((total, sequence) => total + uncached(sequence), 0);
    while (needed > this.#cache.room) {
      const newest = [...this.#running].at(-1)!;
      needed -= uncached(newest);
      this.#leave(newest);
      this.#waiting.unshift(newest);
    }
    while (this.#waiting.length > 0 && this.#running.size < MOST_RUNNING) {
      needed += uncached(this.#waiting[0]!);
      if (needed > this.#cache.room) return;
      this.#running.add(this.#waiting.shift()!);
    }
  }

  /** The sequences of the version that has waited longest, those with the least to run first. */
  #nextBatch(): Sequence[] {
    const running = [...this.#running];
    const [due] = running.toSorted((a, b) => a.lastStep - b.lastStep);
    const batch = running.filter(({ version }) => version?.key === due!.version?.key);
    this.#steps++;
    for (const sequence of batch) sequence.lastStep = this.#steps;
    return batch.sort((a, b) => uncached(a) - uncached(b));
  }

  /** The rows to run, and the predictions of each sequence that reaches its end. */
  #plan(batch: Sequence[]): { rows: Row[]; predictions: Prediction[] } {
    const rows: Row[] = [];
    const rowOfSlot = new Map<number, number>();
    const predictions: Prediction[] = [];
    let spareSlots = batch.reduce((room, sequence) => room - uncached(sequence), this.#cache.room);

    function rowAtEnd(path: CachedToken[], token: number): number {
      const { slot } = path.at(-1)!;
      if (!rowOfSlot.has(slot)) rowOfSlot.set(slot, rows.push({ token, position: path.length - 1, slot }) - 1);
      return rowOfSlot.get(slot)!;
    }

    for (const sequence of batch) {
      const { request, version, reply, path } = sequence;
      const scope = scopeOf(version, request.cacheSalt);
      while (uncached(sequence) > 1 && rows.length < MOST_ROWS) {
        const token = request.prompt[path.length] ?? reply[path.length - request.prompt.length]!;
        if (!this.#cache.extend(path, scope, token)) rowAtEnd(path, token);
        else if (reply.length === 0) sequence.cachedTokens++;
      }
      if (rows.length === MOST_ROWS) break;

      const context = contextOf(sequence);
      const toCome = request.maxTokens - reply.length - 1;
      const most = Math.min(LONGEST_GUESS, MOST_ROWS_WITH_GUESSES - rows.length, spareSlots, toCome);
      const guesses = this.#guesses.after(request.cacheSalt, context, most, batch.length);
      spareSlots -= guesses.length;
      // The cache has no logits, so these run even if they are there.
      for (const [index, token] of [context.at(-1)!, ...guesses].entries()) {
        if (index > 0 && request.stopTokens.includes(token)) break;
        this.#cache.extend(path, scope, token);
        predictions.push({ sequence, row: rowAtEnd(path, token), guess: guesses[index] });
      }
    }
    return { rows, predictions };
  }

  /** Returns the token that it chose. */
  #advance(sequence: Sequence, distribution: Distribution): number {
    const { request, reply, cachedTokens } = sequence;
    const randomKey = streamKey(request.seed, reply.length);
    const { token, logprob, alternatives } = chooseToken(distribution, request, reply, randomKey);
    reply.push(token);
    sequence.onTokens({
      type: "tokens",
      tokens: Uint32Array.of(token),
      logprobs: Float32Array.of(logprob),
      ...(alternatives && { alternatives: [alternatives] }),
    });
    const stopped = request.stopTokens.includes(token);
    if (!stopped && reply.length < request.maxTokens) return token;
    this.#leave(sequence);
    sequence.resolve({ type: "end", finishReason: stopped ? "stop" : "length", cachedTokens });
    return token;
  }

  #leave(sequence: Sequence): void {
    this.#running.delete(sequence);
    this.#cache.release(sequence.path);
    sequence.cachedTokens = 0;
  }

  /** A step that failed halfway has left slots unwritten, so nothing in the cache can be trusted. */
  #abandon(error: unknown): void {
    for (const sequence of this.#running) {
      this.#leave(sequence);
      sequence.reject(error);
    }
    this.#cache.evict(Number.POSITIVE_INFINITY);
  }
}

function scopeOf(version: Job["version"], salt: string | undefined): string {
  return JSON.stringify([version?.key, salt]);
}

function uncached({ request, reply, path }: Sequence): number {
  return request.prompt.length + reply.length - path.length;
}

function contextOf({ request, reply }: Sequence): number[] {
  return [...request.prompt.slice(-GUESS_CONTEXT), ...reply.slice(-GUESS_CONTEXT)].slice(-GUESS_CONTEXT);
}
