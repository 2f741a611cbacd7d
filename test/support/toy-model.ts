// A language model small enough to stand behind a fake server: its logits are a hash of the last two tokens.

/** After the 256 bytes. Some end inside a character, and the bytes of 😀 can be divided in several ways. */
const PIECES = [[0xf0, 0x9f], [0x9f, 0x98], [0x98, 0x80], [0x20, 0xe3, 0x81], [...Buffer.from("<end>")]];
export const TOY_END = 255 + PIECES.length;
export const toyBytes = (id: number) => (id < 256 ? [id] : (PIECES[id - 256] ?? []));

export const toyTokenizer = {
  encode: async (text: string) => Uint32Array.from(Buffer.from(text)),
  decode: (ids: ArrayLike<number>) => Buffer.from(Array.from(ids).flatMap(toyBytes)).toString(),
};

export const toyConfig = {
  vocab_size: TOY_END + 1,
  eos_token_id: TOY_END,
  num_hidden_layers: 3,
  num_experts_per_tok: 2,
};

function hash(...values: number[]) {
  let state = 1;
  for (const value of values) {
    state = Math.imul(state ^ value, 0x9e3779b1);
    state = Math.imul(state ^ (state >>> 15), 0x85ebca6b);
    state ^= state >>> 13;
  }
  return (state >>> 0) / 2 ** 32;
}

/** The `[layer][k]` experts of one position. */
export const toyExperts = (position: number, token: number, experts: number) =>
  [0, 1, 2].map((layer) => [0, 1].map((k) => Math.floor(hash(position, token, layer, k) * experts)));

export interface ToySettings {
  prompt: number[];
  maxTokens: number;
  temperature: number;
  topK: number;
  topP: number;
  minP: number;
  seed?: number;
  logitBias?: Record<string, number>;
  stopTokens: number[];
}

export type Ranked = { token: number; logprob: number }[];

function ranked(logits: { token: number; logprob: number }[], temperature = 1): Ranked {
  const sorted = logits.toSorted((a, b) => b.logprob - a.logprob);
  const scaled = sorted.map(({ logprob }) => (logprob - sorted[0]!.logprob) / temperature);
  const total = Math.log(scaled.reduce((sum, value) => sum + Math.exp(value), 0));
  return sorted.map(({ token }, index) => ({ token, logprob: scaled[index]! - total }));
}

/** Letters are likely, and `favourite` is the likeliest of all. */
export function toyDistribution(context: number[], favourite?: number): Ranked {
  const logits = Array.from({ length: Math.max(TOY_END, favourite ?? 0) + 1 }, (_, token) => {
    const base = token === favourite ? 7 : token >= 97 && token <= 122 ? 0 : -30;
    return { token, logprob: base + 6 * hash(...context.slice(-2), token) };
  });
  return ranked(logits);
}

function truncated(tempered: Ranked, { topK, topP, minP }: ToySettings) {
  let before = 0;
  const kept = tempered.filter(({ logprob }, index) => {
    const inside = before < topP && (topK <= 0 || index < topK) && Math.exp(logprob - tempered[0]!.logprob) >= minP;
    before += Math.exp(logprob);
    return inside;
  });
  return ranked(kept);
}

/** Each step has the sampled token and the distribution of each kind. `favour` steers the model. */
export function toyReply(settings: ToySettings, favour?: (context: number[]) => number | undefined) {
  const { prompt, maxTokens, temperature, seed = Math.random() * 2 ** 31, logitBias, stopTokens } = settings;
  const context = [...prompt];
  const steps = [];
  while (steps.length < maxTokens) {
    const raw = toyDistribution(context, favour?.(context));
    const biased = raw.map(({ token, logprob }) => ({ token, logprob: logprob + (logitBias?.[token] ?? 0) }));
    const tempered = ranked(biased, temperature || 1);
    const survivors = temperature === 0 ? tempered : truncated(tempered, settings);
    let left = temperature === 0 ? 0 : hash(seed, steps.length);
    const { token } =
      survivors.find(({ logprob }) => {
        left -= Math.exp(logprob);
        return left < 0;
      }) ?? survivors[0]!;
    context.push(token);
    steps.push({ token, raw, tempered, truncated: survivors });
    if (stopTokens.includes(token)) return { steps, stopped: true };
  }
  return { steps, stopped: false };
}
