// An export's lines as a Parquet file, one row group in memory at a time.
import { ByteWriter, ParquetWriter, type SchemaElement } from "hyparquet-writer";
import { JsonSource } from "../dialects/json-text.ts";
import { PREFERENCE_KEYS } from "./trl-rows.ts";

const GROUP_CHARACTERS = 8_000_000;

/**
 * A column of structs would give each tool's arguments the keys of every other's, as nulls. `json` does not, and keeps
 * the spelling of numbers too. A kind in capitals is a list of that type.
 */
type Kind = "json" | "text" | "number" | "INT32" | "BOOLEAN" | "FLOAT";

function jsonColumns(names: string[]): Record<string, Kind> {
  return Object.fromEntries(names.map((name) => [name, "json"]));
}

const LAYOUTS = {
  samples: {
    trace: "text",
    task: "text",
    group: "text",
    reward: "number",
    model: "text",
    token_ids: "INT32",
    mask: "BOOLEAN",
    logprobs: "FLOAT",
    advantages: "FLOAT",
    ...jsonColumns(["sampling_mask", "routed_experts", "calls"]),
  },
  "trl-sft": jsonColumns(["messages", "tools", "chat_template_kwargs"]),
  "trl-preference": jsonColumns(PREFERENCE_KEYS),
} satisfies Record<string, Record<string, Kind>>;

export type ParquetLayout = keyof typeof LAYOUTS;

function elementsOf(name: string, kind: Kind): SchemaElement[] {
  const column = { name, repetition_type: "OPTIONAL" } as const;
  if (kind === "json") return [{ ...column, type: "BYTE_ARRAY", logical_type: { type: "JSON" } }];
  if (kind === "text") return [{ ...column, type: "BYTE_ARRAY", converted_type: "UTF8" }];
  if (kind === "number") return [{ ...column, type: "DOUBLE" }];
  return [
    { ...column, converted_type: "LIST", num_children: 1 },
    { name: "list", repetition_type: "REPEATED", num_children: 1 },
    { name: "element", repetition_type: "OPTIONAL", type: kind },
  ];
}

export async function* parquetOf(
  lines: Iterable<string> | AsyncIterable<string>,
  layout: ParquetLayout,
): AsyncGenerator<Uint8Array> {
  const columns = Object.entries<Kind>(LAYOUTS[layout]).map(([name, kind]) => ({ name, kind, data: [] as unknown[] }));
  const schema: SchemaElement[] = [
    { name: "root", num_children: columns.length },
    ...columns.flatMap(({ name, kind }) => elementsOf(name, kind)),
  ];
  const bytes = new ByteWriter();
  const parquet = new ParquetWriter({ writer: bytes, schema, statistics: false });
  let waiting = 0;

  function writeGroup(): void {
    const columnData = columns.map(({ name, data }) => ({ name, data: data.splice(0) }));
    if (waiting > 0) parquet.write({ columnData, rowGroupSize: columnData[0]!.data.length });
    waiting = 0;
  }

  function written(): Uint8Array {
    const piece = bytes.getBytes().slice();
    bytes.index = 0;
    return piece;
  }

  for await (const line of lines) {
    const row = JSON.parse(line);
    const source = new JsonSource(line);
    for (const { name, kind, data } of columns) {
      const value = row[name] ?? null;
      data.push(kind === "json" && value !== null ? Buffer.from(source.at([name])) : value);
    }
    waiting += line.length;
    if (waiting < GROUP_CHARACTERS) continue;
    writeGroup();
    yield written();
  }
  writeGroup();
  // Readers want this too. Any earlier, and the writer would encode the JSON a second time.
  for (const element of schema) if (element.logical_type?.type === "JSON") element.converted_type = "JSON";
  parquet.finish();
  yield written();
}
