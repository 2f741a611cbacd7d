// The rows of a JSON Lines file or a JSON array, as text, since parsing would respell schemas and large numbers.
import type { JsonText } from "../trace/json.ts";
import { textOfFile } from "./text-file.ts";

interface JsonRow {
  text: JsonText;
  /** Where it starts, from 1. */
  line: number;
}

interface Splitter {
  push(text: string): Iterable<JsonRow>;
  end(): Iterable<JsonRow>;
}

/** A file that starts with `[` is one array. */
export async function* jsonRows(path: string): AsyncGenerator<JsonRow> {
  let splitter: Splitter | undefined;
  let waiting = "";
  for await (const text of textOfFile(path)) {
    waiting += text;
    if (!splitter && waiting.trim() === "") continue;
    splitter ??= waiting.trimStart().startsWith("[") ? itemSplitter() : lineSplitter();
    yield* splitter.push(waiting);
    waiting = "";
  }
  yield* splitter?.end() ?? [];
}

/** Trimmed, and without the blank ones. */
export async function* textLines(path: string): AsyncGenerator<JsonRow> {
  const splitter = lineSplitter();
  for await (const text of textOfFile(path)) yield* splitter.push(text);
  yield* splitter.end();
}

/** Not readline, which in newer versions of Node also breaks at U+2028, a character that JSON strings may hold. */
function lineSplitter(): Splitter {
  let open = "";
  let line = 0;
  let afterReturn = false;
  function* push(chunk: string): Generator<JsonRow> {
    if (chunk === "") return;
    // A read may end between the halves of a CRLF.
    const text = afterReturn && chunk.startsWith("\n") ? chunk.slice(1) : chunk;
    afterReturn = chunk.endsWith("\r");
    const pieces = text.replace(/\r\n?/g, "\n").split("\n");
    pieces[0] = open + pieces[0];
    open = pieces.pop()!;
    for (const piece of pieces) {
      const row = piece.trim();
      line++;
      if (row) yield { text: row, line };
    }
  }
  return { push, end: () => push("\n") };
}

/** Cuts at the array's own commas. Whoever parses an item finds what is wrong inside it. */
function itemSplitter(): Splitter {
  let open = "";
  let line = 1;
  let itemLine: number | undefined;
  let depth = 0;
  let closed = false;
  let quoted = false;
  let escaped = false;
  return {
    *push(chunk) {
      let from = 0;
      for (let at = 0; at < chunk.length; at++) {
        const char = chunk[at]!;
        if (char === "\n") line++;
        if (quoted) {
          quoted = escaped || char !== '"';
          escaped = !escaped && char === "\\";
          continue;
        }
        if (char <= " ") continue;
        if (closed) throw new Error(`line ${line}: text follows the array. Give one array, or one object a line.`);
        if (depth === 1 && (char === "," || char === "]")) {
          if (itemLine !== undefined) yield { text: (open + chunk.slice(from, at)).trim(), line: itemLine };
          [open, itemLine, closed] = ["", undefined, char === "]"];
          continue;
        }
        if (depth === 1 && itemLine === undefined) [itemLine, from] = [line, at];
        if (char === '"') quoted = true;
        else if (char === "{" || char === "[") depth++;
        else if (char === "}" || char === "]") depth--;
      }
      if (itemLine !== undefined) open += chunk.slice(from);
    },
    end() {
      if (!closed) throw new Error(`line ${itemLine ?? line}: the file ends before its array does.`);
      return [];
    },
  };
}
