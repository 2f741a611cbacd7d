// Code and prose that people wrote, from packages that the lock file pins. Generated text would compress, and
// tokenize, better than real text does.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inCheckout } from "./programs.ts";

export interface RealText {
  /** From 0 up to 1. */
  random(): number;
  between(least: number, most: number): number;
  code(lines: number): string;
  /** About 18 tokens a line. */
  prose(lines: number): string;
}

function linesUnder(path: string): string[] {
  const folder = inCheckout(`node_modules/${path}`);
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((file) => /\.[jt]s$/.test(file));
  return files.sort().flatMap((file) => readFileSync(join(folder, file), "utf8").split(/\r?\n/));
}

const SOURCES = ["undici/lib", "apache-arrow/src", "protobufjs/src", "ai/src", "zod/src/v4/core"];
/** Characters that a cut could halve, and a tag that Turnloom encodes as text where the peers see a control token. */
const AWKWARD = /[\ud800-\udfff]|<\/?think>/;
/** Without lines of data. */
const CODE = SOURCES.flatMap(linesUnder).filter((line) => line.length < 200 && !AWKWARD.test(line));
const ALL_CODE = CODE.join("\n");
const PROSE = [
  ...new Set(linesUnder("@types/node").flatMap((line) => /^ *\* ([A-Za-z].{50,120})$/.exec(line)?.[1] ?? [])),
];

/** The same characters for the same `place`, and neighbouring places follow each other. */
export function codeAt(place: number, characters: number): string {
  const start = (place * characters) % (ALL_CODE.length - characters);
  return ALL_CODE.slice(start, start + characters).trim();
}

/** Each passage follows the last, so none comes again until all have been read. */
export function realText(seed: number): RealText {
  let state = seed;
  function random(): number {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  }
  const between = (least: number, most: number): number => least + Math.floor(random() * (most - least + 1));
  const [code, prose] = [passagesOf(CODE), passagesOf(PROSE)];
  return {
    random,
    between,
    code: (lines) => code(lines).join("\n").trim(),
    prose: (lines) => prose(lines).join(" ").trim(),
  };
}

function passagesOf(all: string[]): (lines: number) => string[] {
  let end = 0;
  return (lines) => {
    end = end + lines > all.length ? lines : end + lines;
    return all.slice(end - lines, end);
  };
}
