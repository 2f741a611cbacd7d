import { post } from "../support/gateway.ts";

export const user = (content: string) => ({ role: "user", content });
export const system = (content: string) => ({ role: "system", content });

export const TOOLS = [
  {
    type: "function",
    function: { name: "add", parameters: { type: "object", properties: { a: { type: "number" } } } },
  },
];
export const CALL_TEXT = '<tool_call>\n{"name": "add", "arguments": {"b": 2, "a": 1.0}}\n</tool_call>';

export function send(url: string, body: object, init?: RequestInit) {
  return post(`${url}/v1/chat/completions`, { model: "any", ...body }, init);
}

/** One unstreamed call that must succeed. */
export async function chat(url: string, messages: object[], rest: object = {}, init?: RequestInit) {
  const response = await send(url, { messages, ...rest }, init);
  const body = await response.json();
  if (!response.ok) throw new Error(JSON.stringify(body));
  return { id: body.id, usage: body.usage, ...body.choices[0] };
}

export async function chunksOf(response: Response) {
  const lines = (await response.text()).split("\n").filter((line) => line.startsWith("data: {"));
  return lines.map((line) => JSON.parse(line.slice("data: ".length)));
}

export const textOfChunks = (chunks: Awaited<ReturnType<typeof chunksOf>>) =>
  chunks.map((chunk) => chunk.choices?.[0]?.delta.content ?? "").join("");

export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
