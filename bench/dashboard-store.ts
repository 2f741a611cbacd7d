// A store of many short conversations and one long one, in made-up words that are as unevenly common as real ones.
import { indexSlice } from "../src/server/dashboard/text-index.ts";
import { openStore } from "../src/store/store.ts";
import { saveTrace } from "../src/store/traces.ts";
import type { Role } from "../src/trace/message.ts";
import type { Call, Trace, TraceNode } from "../src/trace/trace.ts";

export const TRACES = 100_000;
export const LONG_TRACE = { id: "long", turns: 100, tokens: 100_000 };
/** In one early trace, and in no other. */
export const RARE_WORD = "heliotrope";

const SYLLABLES = "ka lo mi ne su ta ri vo de pa gu shi ber ton al ex".split(" ");
const WORDS = Array.from({ length: 20_000 }, (_, index) =>
  [...(index + 16).toString(16)].map((digit) => SYLLABLES[Number.parseInt(digit, 16)]).join(""),
);
/** In nearly every trace. */
export const COMMON_WORD = WORDS[0]!;

let seed = 1;
function random(): number {
  seed = (seed * 48271) % 2147483647;
  return seed / 2147483647;
}

function conversation(id: string, model: string, turns: number, tokensInMessage: number): Trace {
  const startedAt = Date.now();
  const nodes: TraceNode[] = [];
  const calls: Call[] = [];
  const roles: Role[] = Array.from({ length: 2 * turns }, (_, index) => (index % 2 ? "assistant" : "user"));
  for (const [index, role] of roles.entries()) {
    let content = "";
    for (let word = 0; word < tokensInMessage * 0.75; word++)
      content += `${WORDS[Math.floor(WORDS.length ** random()) - 1]} `;
    const sampled = role === "assistant";
    nodes.push({
      ...(index === 0 ? { model } : { parent: index - 1 }),
      message: { role, content },
      sampled,
      tokens: new Uint32Array(tokensInMessage).map(() => 260 + 40_000 ** random()),
      logprobs: new Float32Array(sampled ? tokensInMessage - 3 : 0).map(() => Math.log(random())),
      createdAt: startedAt,
    });
    if (!sampled) continue;
    const usage = { promptTokens: index * tokensInMessage + 3, completionTokens: tokensInMessage - 3 };
    const times = { startedAt: startedAt + 1000 * index, endedAt: startedAt + 1000 * (index + 1) };
    calls.push({ id: `${id}-${index}`, node: index, model, settings: {}, finishReason: "stop", usage, ...times });
  }
  return { info: { id, startedAt }, nodes, calls };
}

/** With its text indexed, as a server leaves it that has had idle time. */
export async function fillStore(home: string, model: string): Promise<void> {
  const store = openStore(home);
  store.sql("PRAGMA cache_size = -262144").run();
  await store.commit(() => {
    for (let index = 1; index < TRACES; index++) {
      const trace = conversation(`trace-${index}`, model, 1, 40);
      if (index === 10) trace.nodes[0]!.message.content += RARE_WORD;
      saveTrace(store, trace);
    }
    const { id, turns, tokens } = LONG_TRACE;
    saveTrace(store, conversation(id, model, turns, tokens / turns / 2));
  });
  // Slices that are asked for together share a transaction.
  while ((await Promise.all(Array.from({ length: 100 }, () => indexSlice(store)))).some(Boolean));
  store.close();
}
