// Groups of rollouts, scripted in advance so that both sides record the same ones.
import type { TextCodec } from "../src/render/renderer.ts";
import { SYSTEM, TOOLS } from "./gateway-agent.ts";
import { replyText } from "./qwen3.ts";
import { type RealText, realText } from "./real-text.ts";
import type { StubReply } from "./stub-models.ts";

export const GROUP_SIZE = 8;
/** The files that bear on one task. Its rollouts each read some of them. */
const FILES_A_TASK = 16;

export interface ScriptedTurn {
  ids: number[];
  logprobs: number[];
  /** What its tool call gives. The last turn makes none. */
  result?: string;
}

export interface Group {
  messages: object[];
  tools?: object[];
  rollouts: ScriptedTurn[][];
}

type Script = Omit<Group, "rollouts"> & { rollout(): (StubReply & { result?: string })[] };

export const WORKLOADS: Record<string, (text: RealText) => Script> = {
  "a coding agent": (text) => {
    const files = Array.from({ length: FILES_A_TASK }, () => text.code(text.between(20, 120)));
    const speech = (): StubReply => ({ reasoning: text.prose(text.between(2, 12)), content: text.prose(1) });
    function read(file: number): StubReply & { result: string } {
      const call = { name: "read_file", arguments: `{"path": "lib/part-${file}.js", "lines": 120}` };
      return { ...speech(), call, result: files[file]! };
    }
    return {
      tools: TOOLS,
      messages: [
        { role: "system", content: SYSTEM },
        { role: "user", content: `${text.prose(8)}\n\n${text.code(30)}` },
      ],
      rollout() {
        const chosen = new Set(Array.from({ length: text.between(3, 8) }, () => text.between(0, FILES_A_TASK - 1)));
        return [...[...chosen].map(read), speech()];
      },
    };
  },
  "one turn of long reasoning": (text) => ({
    messages: [{ role: "user", content: text.prose(6) }],
    rollout: () => [{ reasoning: text.prose(text.between(40, 200)), content: text.prose(4) }],
  }),
};

/** Most tokens are near certain and a few are not. Every bit of the float32 is in use, as in an engine's. */
function logprob({ random }: RealText): number {
  return Math.fround(Math.log(1 - random()) * 2 * 10 ** (-4 * random() ** 2));
}

export async function scriptGroups(workload: string, count: number, tokenizer: TextCodec): Promise<Group[]> {
  const text = realText(3);
  const groups: Group[] = [];
  while (groups.length < count) {
    const { rollout, ...task } = WORKLOADS[workload]!(text);
    const rollouts: ScriptedTurn[][] = [];
    while (rollouts.length < GROUP_SIZE) {
      const turns: ScriptedTurn[] = [];
      for (const reply of rollout()) {
        const ids = [...(await tokenizer.encode(replyText(reply)))];
        turns.push({ ids, logprobs: ids.map(() => logprob(text)), result: reply.result });
      }
      rollouts.push(turns);
    }
    groups.push({ ...task, rollouts });
  }
  return groups;
}
