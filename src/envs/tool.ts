import { z } from "zod";
import { UsageError } from "../trace/errors.ts";
import type { Tool } from "../trace/message.ts";
import { issuesOf } from "./checks.ts";
import type { Episode } from "./episode.ts";

/** A tool with its argument types erased. `Context` is the kind of episode that it needs. */
export interface EnvTool<Context = unknown> {
  /** What the model is shown. */
  readonly definition: Tool;
  readonly schema: z.ZodObject;
  run(args: unknown, episode: Context): unknown;
}

interface ToolOptions<Schema extends z.ZodObject, Context> {
  name: string;
  description: string;
  parameters: Schema;
  /**
   * A string goes to the model as it is, and anything else as JSON. Return the model's own mistakes as text:
   * a tool that throws fails the episode. Annotate `episode` to use its task, state or data.
   */
  run(args: z.output<Schema>, episode: Context): unknown;
}

/**
 * Declares a tool once, for the model's tool list, argument checking and the MCP server.
 *
 * @example
 * const add = tool({
 *   name: "add",
 *   description: "Adds two numbers.",
 *   parameters: z.object({ a: z.number(), b: z.number() }),
 *   run: ({ a, b }) => a + b,
 * });
 */
export function tool<Schema extends z.ZodObject, Context = Episode<unknown, unknown, unknown>>({
  name,
  description,
  parameters,
  run,
}: ToolOptions<Schema, Context>): EnvTool<Context> {
  if (!(parameters instanceof z.ZodObject) || typeof run !== "function") {
    throw new UsageError(`The tool "${name}" needs \`parameters: z.object({ … })\` and a function \`run\`.`);
  }
  // `$schema` would cost tokens in every prompt, and tells a model nothing.
  const { $schema: _, ...jsonSchema } = z.toJSONSchema(parameters, { io: "input" });
  return { definition: { name, description, parameters: JSON.stringify(jsonSchema) }, schema: parameters, run };
}

export interface ToolResult {
  text: string;
  /** True where the call never reached a tool, and `text` tells the model why. */
  refused: boolean;
}

/** Checks a call and runs it. It throws only what the tool threw. */
export async function invokeTool(
  tools: readonly EnvTool[],
  name: string,
  args: unknown,
  episode: Episode,
): Promise<ToolResult> {
  const found = tools.find(({ definition }) => definition.name === name);
  if (!found) {
    const names = tools.map(({ definition }) => definition.name).join(", ");
    return { text: `Error: there is no tool "${name}". The tools are: ${names}.`, refused: true };
  }
  const parsed = await found.schema.safeParseAsync(args);
  if (!parsed.success) return { text: `Error: wrong arguments. ${issuesOf(parsed.error)}`, refused: true };
  const result = await found.run(parsed.data, episode);
  return { text: typeof result === "string" ? result : (JSON.stringify(result) ?? ""), refused: false };
}
