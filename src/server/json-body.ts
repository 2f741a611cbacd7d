import type { Context } from "hono";
import { z } from "zod";
import { CallError, messageOf } from "../trace/errors.ts";

/** A request's JSON body, checked. An empty body counts as `{}`. */
export async function jsonBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const text = await c.req.text();
  let body: unknown;
  try {
    body = JSON.parse(text || "{}");
  } catch (error) {
    throw new CallError("invalid_request", `The body is not JSON: ${messageOf(error)}`);
  }
  const { data, error } = schema.safeParse(body);
  if (!error) return data;
  const [issue] = error.issues;
  const param = z.core.toDotPath(issue!.path) || undefined;
  throw new CallError("invalid_request", `${param ?? "The body"}: ${issue!.message}`, { param });
}
