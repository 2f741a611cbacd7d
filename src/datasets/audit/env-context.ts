// A row's tools, template variables and system prompt against an environment's. Only what reaches the tokens counts.
import type { Conversation, Renderer } from "../../render/renderer.ts";
import { sameTools, sameVariables, toolKey } from "../../trace/identity.ts";
import type { JsonObject } from "../../trace/json.ts";
import { type Message, type Tool, textOf } from "../../trace/message.ts";
import { atDifference, type Finding } from "./fault.ts";
import { systemCount } from "./prompt-difference.ts";

/** What one agent of an environment is prompted with. A part that differs from task to task is absent. */
export interface EnvContext {
  tools?: readonly Tool[];
  variables?: JsonObject;
  system?: readonly Message[];
}

export function systemOf(messages: readonly Message[]): Message[] {
  return messages.slice(0, systemCount(messages));
}

export function sameSystem(a: readonly Message[], b: readonly Message[]): boolean {
  return a.length === b.length && a.every((message, index) => textOf(message) === textOf(b[index]!));
}

/** `asked` is the conversation before the row's first reply. It need fit only one of the contexts. */
export async function contextFindings(
  renderer: Renderer,
  asked: Conversation,
  contexts: readonly EnvContext[],
): Promise<Finding[]> {
  let fewest: Finding[] | undefined;
  for (const context of contexts) {
    const findings = await differences(renderer, asked, context);
    if (findings.length === 0) return [];
    if (findings.length < (fewest?.length ?? Infinity)) fewest = findings;
  }
  return fewest ?? [];
}

async function differences(renderer: Renderer, asked: Conversation, context: EnvContext): Promise<Finding[]> {
  const findings: Finding[] = [];
  async function compare(finding: Finding, change: Partial<Conversation>): Promise<void> {
    const [found, wanted] = await Promise.all([renderer.render(asked), renderer.render({ ...asked, ...change })]);
    const location = atDifference(renderer.tokenizer, found.tokens, wanted.tokens);
    if (location) findings.push({ ...finding, ...location });
  }
  const { tools, variables, system } = context;
  const own = systemOf(asked.messages);
  if (system && !sameSystem(own, system)) {
    const messages = [...system, ...asked.messages.slice(own.length)];
    await compare({ kind: "system_prompt", message: "The system prompt is not the environment's." }, { messages });
  }
  if (tools && !sameTools(asked.tools, tools)) {
    await compare({ kind: "tools", message: toolDifference(asked.tools, tools) }, { tools });
  }
  if (variables && !sameVariables(asked.variables, variables)) {
    const [has, wants] = [asked.variables, variables].map((each) => JSON.stringify(each));
    const message = `Its template variables are ${has}, and the environment's are ${wants}.`;
    await compare({ kind: "variables", message }, { variables });
  }
  return findings;
}

function toolDifference(own: readonly Tool[], wanted: readonly Tool[]): string {
  function absentFrom(list: readonly Tool[], keyOf: (tool: Tool) => string): (tool: Tool) => boolean {
    return (tool) => !list.some((other) => keyOf(other) === keyOf(tool));
  }
  const missing = wanted.find(absentFrom(own, ({ name }) => name));
  if (missing) return `It lacks the environment's tool ${missing.name}.`;
  const extra = own.find(absentFrom(wanted, ({ name }) => name));
  if (extra) return `It has a tool ${extra.name}, which the environment lacks.`;
  const changed = own.find(absentFrom(wanted, toolKey));
  return changed
    ? `The tool ${changed.name} has another description or schema than the environment's.`
    : "Its tools are in another order than the environment's.";
}
