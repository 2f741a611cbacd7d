// A folder under src/ imports only from rows below its own. docs/architecture.md says what each is for.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";

const ROWS = [
  ["cli", "web"],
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

const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*"(\.[^"]+\.tsx?)"/g;
const TYPE_IMPORT = /^import type [^;]+;/gm;

function layerOf(file: string): string {
  return relative("src", file).split(sep)[0]!;
}

function rowOf(layer: string): number {
  return ROWS.findIndex((row) => row.includes(layer));
}

function layersUsedBy(file: string, source: string): string[] {
  return [...source.matchAll(RELATIVE_IMPORT)].map(([, specifier]) => layerOf(join(dirname(file), specifier!)));
}

function faultsIn(file: string): string[] {
  const own = layerOf(file);
  if (rowOf(own) < 0) return [`${file}: ${own} is in no row`];
  const source = readFileSync(file, "utf8");
  const upward = layersUsedBy(file, source)
    .filter((used) => used !== own && rowOf(used) <= rowOf(own))
    .map((used) => `${file}: ${own} imports ${used}, which is not below it`);
  // The dashboard runs in a browser, and reaches the rest over HTTP.
  const bundled = own === "web" ? layersUsedBy(file, source.replace(TYPE_IMPORT, "")) : [];
  return upward.concat(
    bundled.filter((used) => used !== own).map((used) => `${file}: web imports more than types from ${used}`),
  );
}

const files = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((name) => /\.tsx?$/.test(name));
const faults = files.flatMap((name) => faultsIn(join("src", name)));
console.log(faults.join("\n") || `The imports of ${files.length} files keep to their layers.`);
process.exitCode = faults.length > 0 ? 1 : 0;
