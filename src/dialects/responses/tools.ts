// Only Responses groups tools into namespaces, as Codex does. A model sees each as one tool named NAMESPACE__NAME.
import type { JsonObject } from "../../trace/json.ts";
import type { Tool, ToolCall } from "../../trace/message.ts";
import { isObject } from "../json-text.ts";
import { readFunctionTool, writeFunctionTool } from "../openai.ts";
import type { Reader } from "../reader.ts";
import type { Fields } from "../settings.ts";

/** What the caller calls each tool that it put in a namespace, by our name for it. */
export type Namespaces = ReadonlyMap<string, { namespace: string; name: string }>;

export function qualifiedName(namespace: string | undefined, name: string): string {
  return namespace ? `${namespace}__${name}` : name;
}

export function readTools(reader: Reader): Tool[] {
  const tools: Tool[] = [];
  reader.each(reader.body, "tools", (written) => {
    if (written.type !== "namespace") return tools.push(...readFunctionTool(reader, written, "flat"));
    const namespace = reader.string(written, "name");
    reader.each(written, "tools", (member, index) => {
      for (const tool of readFunctionTool(reader, member, "flat")) {
        // The model reads about the group once, with its first tool.
        const preface = index === 0 && reader.optionalString(written, "description");
        if (preface) tool.description = `${preface}\n\n${tool.description ?? ""}`.trimEnd();
        tools.push({ ...tool, name: qualifiedName(namespace, tool.name) });
      }
    });
  });
  return tools;
}

/** `body` is one that `readTools` has accepted. */
export function namespacesOf({ tools }: JsonObject): Namespaces {
  const namespaces = new Map<string, { namespace: string; name: string }>();
  for (const group of [tools].flat().filter(isObject)) {
    if (group.type !== "namespace") continue;
    for (const member of [group.tools].flat().filter(isObject)) {
      const [namespace, name] = [String(group.name), String(member.name)];
      namespaces.set(qualifiedName(namespace, name), { namespace, name });
    }
  }
  return namespaces;
}

export function writeTools(tools: Tool[], namespaces: Namespaces): Fields[] {
  const written: Fields[] = [];
  const groups = new Map<string, Fields[]>();
  for (const tool of tools) {
    const { namespace, name } = namespaces.get(tool.name) ?? { namespace: "", name: tool.name };
    if (namespace && !groups.has(namespace)) {
      groups.set(namespace, []);
      written.push({ type: "namespace", name: namespace, description: namespace, tools: groups.get(namespace) });
    }
    (groups.get(namespace) ?? written).push(writeFunctionTool({ ...tool, name }, "flat"));
  }
  return written;
}

export function writeCall({ id, name, arguments: text }: ToolCall, namespaces: Namespaces): Fields {
  return { type: "function_call", call_id: id, name, ...namespaces.get(name), arguments: text };
}
