// A folder under src/ imports only from rows below its own. docs/architecture.md says what each is for.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

const ROWS = [
  ["cli"],
  ["index.ts"],
  ["server"],
  ["learn"],
  ["datasets"],
  ["envs"],
  ["gateway"],
  ["dialects", "engines", "store"],
  ["render", "objectives"],
  ["trace"],
];

const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*"(\.[^"]+\.ts)"/g;

function layerOf(file: string): string {
  return relative("src", file).split(sep)[0]!;
}

function rowOf(layer: string): number {
  return ROWS.findIndex((row) => row.includes(layer));
}

function faultsIn(file: string): string[] {
  const own = layerOf(file);
  if (rowOf(own) < 0) return [`${file}: ${own} is in no row`];
  return [...readFileSync(file, "utf8").matchAll(RELATIVE_IMPORT)]
    .map(([, specifier]) => layerOf(join(dirname(file), specifier!)))
    .filter((used) => used !== own && rowOf(used) <= rowOf(own))
    .map((used) => `${file}: ${own} imports ${used}, which is not below it`);
}

const files = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".ts"));
const faults = files.flatMap((name) => faultsIn(join("src", name)));
console.log(faults.join("\n") || `The imports of ${files.length} files keep to their layers.`);
process.exitCode = faults.length > 0 ? 1 : 0;
