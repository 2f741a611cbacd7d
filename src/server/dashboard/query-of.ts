import type { Context } from "hono";
import { z } from "zod";
import { checked } from "../json-body.ts";

export const Count = z.coerce
  .number()
  .int()
  .min(0)
  .max(2 ** 32);
export const Offset = z.object({ offset: Count.default(0) });

/** A request's query string, checked. An empty value counts as none. */
export function queryOf<T>(c: Context, schema: z.ZodType<T>): T {
  const given = Object.entries(c.req.query()).filter(([, value]) => value !== "");
  return checked(Object.fromEntries(given), schema);
}
