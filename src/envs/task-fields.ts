// A row's fields as a schema expects them, so that it neither drops nor invents a value in silence.
import { z } from "zod";
import { isRecord } from "./checks.ts";

/** Renames `Gold Answer` to the schema's `gold_answer`, and leaves out a null that stands for no value. */
export function fitted(row: unknown, schema: z.ZodType): unknown {
  if (!isRecord(row) || !(schema instanceof z.ZodObject)) return row;
  const fields = new Map<string, z.ZodType>(Object.entries(schema.shape));
  const absent = [...fields.keys()].filter((name) => !Object.hasOwn(row, name));
  const entries = Object.entries(row).flatMap(([written, value]) => {
    const name = fields.has(written) ? written : (absent.find((one) => folded(one) === folded(written)) ?? written);
    const field = fields.get(name);
    return value === null && field && (coerces(field) || !field.safeParse(null).success) ? [] : [[name, value]];
  });
  return Object.fromEntries(entries);
}

function folded(name: string): string {
  return name.toLowerCase().replace(/[-_ ]/g, "");
}

/** Such a field would read a null as 0, false or "null". */
function coerces({ def }: z.ZodType): boolean {
  if (def.type === "nullable") return false;
  return "innerType" in def ? coerces(def.innerType as z.ZodType) : "coerce" in def && def.coerce === true;
}
