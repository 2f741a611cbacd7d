// A command-line agent that gets the environment's tools over MCP. The program is mcp-agent.mjs.
//   turnloom eval examples/command-agent.ts
import { fileURLToPath } from "node:url";
import { command, defineEnv, type Episode, tool, z } from "turnloom";

type House = Episode<unknown, unknown, { lit: string[] }>;

const rooms = ["kitchen", "hall", "garage"] as const;

const switchOn = tool({
  name: "switch_on",
  description: "Switches on the light in a room.",
  parameters: z.object({ room: z.enum(rooms) }),
  run({ room }, { data }: House) {
    if (!data.lit.includes(room)) data.lit.push(room);
    return `The ${room} light is on.`;
  },
});

export default defineEnv({
  name: "lights",
  tasks: rooms.map((room) => ({ room })),
  data: () => ({ lit: [] as string[] }),
  prompt: ({ room }) => `Switch on the light in the ${room}.`,
  tools: [switchOn],
  agent: command([process.execPath, fileURLToPath(new URL("./mcp-agent.mjs", import.meta.url))]),
  gold: ({ task }) => [{ tool: "switch_on", args: task }, "Done."],
  settings: { maxTokens: 100 },
  limits: { maxTurns: 4 },
  // What the agent did is scored, not what it says that it did.
  rewards: { correct: ({ task, data }) => data.lit.join() === task.room },
});
