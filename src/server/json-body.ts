import type { Context } from "hono";
import { z } from "zod";
import { CallError, messageOf } from "../trace/errors.ts";

/** A request's JSON body, checked. A bad one gets `status`, or 400. */
export async function jsonBody<T>(c: Context, schema: z.ZodType<T>, status?: number): Promise<T> {
  return checked(await jsonOf(c, status), schema, status);
}

/** An empty body counts as `{}`. */
export async function jsonOf(c: Context, status?: number): Promise<unknown> {
  const text = await c.req.text();
  try {
    return JSON.parse(text || "{}");
  } catch (error) {
    throw new CallError("invalid_request", `The body is not JSON: ${messageOf(error)}`, { status });
  }
}

export function checked<T>(body: unknown, schema: z.ZodType<T>, status?: number): T {
  const { data, error } = schema.safeParse(body);
  if (!error) return data;
  const [issue] = error.issues;
  const param = z.core.toDotPath(issue!.path) || undefined;
  throw new CallError("invalid_request", `${param ?? "The body"}: ${issue!.message}`, { param, status });
}
