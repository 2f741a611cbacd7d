import type { Context } from "hono";
import { z } from "zod";
import { CallError } from "../../trace/errors.ts";

export const Count = z.coerce
  .number()
  .int()
  .min(0)
  .max(2 ** 32);
export const Offset = z.object({ offset: Count.default(0) });

/** A request's query string, checked. An empty value counts as none. */
export function queryOf<T>(c: Context, schema: z.ZodType<T>): T {
  const given = Object.entries(c.req.query()).filter(([, value]) => value !== "");
  const { data, error } = schema.safeParse(Object.fromEntries(given));
  if (!error) return data;
  const param = String(error.issues[0]!.path[0]);
  throw new CallError("invalid_request", `${param}: ${error.issues[0]!.message}`, { param });
}
