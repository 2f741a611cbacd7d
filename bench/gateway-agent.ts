// A coding agent that reads one file a turn, and sends its whole history each time.
import type { Connection } from "./raw-http.ts";
import { codeAt } from "./real-text.ts";
import { STUB_MODEL } from "./stub-models.ts";

/** What the model says on every turn. */
export const REPLY = {
  content: "The failing test goes through this module, so I will read the next part of it.",
  call: { name: "read_file", arguments: '{"path": "src/billing/invoice.ts", "lines": 40}' },
};

export const SYSTEM =
  "You are a careful software engineer working in a repository. Read the code before you change it, make the " +
  "smallest change that fixes the fault, and run the tests afterwards. Say briefly what you do before each tool call.";

const PATH = { type: "string", description: "Relative to the root of the repository." };
export const TOOLS = [
  toolOf("read_file", "Reads the next lines of a file.", { path: PATH, lines: { type: "integer" } }),
  toolOf("edit_file", "Replaces text in a file.", { path: PATH, old: { type: "string" }, new: { type: "string" } }),
  toolOf("run_command", "Runs a shell command and gives its output.", { command: { type: "string" } }),
];

const OPENING = Buffer.from(`{"model":"${STUB_MODEL}","max_tokens":1024,"tools":${JSON.stringify(TOOLS)},"messages":[`);
const CLOSING = Buffer.from("]}");
const MOST_BYTES_A_TURN = 2000;

function toolOf(name: string, description: string, properties: object): object {
  const parameters = { type: "object", properties, required: Object.keys(properties) };
  return { type: "function", function: { name, description, parameters } };
}

/** Real code, under a heading that is never the same twice. */
function toolResult(task: number, turn: number): string {
  return `Part ${turn} of case ${task}:\n${codeAt(task * 7 + turn, 430)}`;
}

/** Where one conversation's calls go. */
export interface Seat {
  path: string;
  key: string;
}

/** Each call of the result takes one more turn, and throws unless the answer is `REPLY`. */
export function startAgent(seat: Seat, task: number, turns: number): (connection: Connection) => Promise<void> {
  const history = Buffer.allocUnsafe((turns + 1) * MOST_BYTES_A_TURN);
  const question = {
    role: "user",
    content: `The test of invoice ${task} fails by one cent. Find out why, and fix it.`,
  };
  let length = history.write(`${JSON.stringify({ role: "system", content: SYSTEM })},${JSON.stringify(question)}`);
  let turn = 0;
  return async (connection) => {
    const answer = await connection.post(seat.path, seat.key, [OPENING, history.subarray(0, length), CLOSING]);
    const { content, tool_calls } = JSON.parse(answer).choices[0].message;
    const { name, arguments: args } = tool_calls?.[0].function ?? {};
    if (content?.trim() !== REPLY.content || name !== REPLY.call.name || args !== REPLY.call.arguments) {
      throw new Error(`This is not the stub's reply: ${answer}`);
    }
    const reply = { role: "assistant", content, tool_calls };
    const result = { role: "tool", tool_call_id: tool_calls[0].id, content: toolResult(task, ++turn) };
    length += history.write(`,${JSON.stringify(reply)},${JSON.stringify(result)}`, length);
  };
}
