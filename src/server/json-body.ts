import type { Context } from "hono";
import { z } from "zod";
import { readBody } from "../gateway/http.ts";
import { checkShape } from "../gateway/request-limits.ts";
import { CallError, messageOf } from "../trace/errors.ts";

/** A schema reports on every wrong value, at a cost of kilobytes each. */
const MOST_CHECKED_VALUES = 10_000;

/** A request's JSON body, checked. A bad one gets `status`, or 400. */
export async function jsonBody<T>(c: Context, schema: z.ZodType<T>, status?: number): Promise<T> {
  return checked(await jsonOf(c, status, MOST_CHECKED_VALUES), schema, status);
}

/** An empty body counts as `{}`. */
export async function jsonOf(c: Context, status?: number, mostValues?: number): Promise<unknown> {
  const text = await readBody(c);
  checkShape(text, mostValues);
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
