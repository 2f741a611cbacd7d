// What one request may hold. docs/security.md states these.
import { CallError } from "../trace/errors.ts";
import type { ChatRequest } from "../trace/exchange.ts";

export const MOST_BODY_BYTES = 64 * 2 ** 20;
export const MOST_MESSAGES = 10_000;
const MOST_TOOLS = 4096;
const MOST_LEVELS = 200;
const MOST_VALUES = 1_000_000;

const [QUOTE, BACKSLASH, COMMA] = [34, 92, 44];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [91, 93, 123, 125];

export function checkBodySize(bytes: number): void {
  if (bytes <= MOST_BODY_BYTES) return;
  throw new CallError("invalid_request", `The body is over the limit of ${MOST_BODY_BYTES} bytes.`, { status: 413 });
}

/** Comes before parsing, which would take gigabytes for a body of nothing but brackets. It allocates nothing. */
export function checkShape(json: string, mostValues = MOST_VALUES): void {
  let levels = 0;
  let values = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(json, at);
    else if (code === CLOSE_LIST || code === CLOSE_OBJECT) levels--;
    else if (code === OPEN_LIST || code === OPEN_OBJECT || code === COMMA) {
      if (code !== COMMA && ++levels > MOST_LEVELS) refuse(`The body is nested more than ${MOST_LEVELS} levels deep.`);
      if (++values > mostValues) refuse(`The body holds more than ${mostValues} JSON values.`);
    }
  }
}

function closingQuote(json: string, opening: number): number {
  for (let quote = json.indexOf('"', opening + 1); quote >= 0; quote = json.indexOf('"', quote + 1)) {
    let before = quote - 1;
    while (json.charCodeAt(before) === BACKSLASH) before--;
    if ((quote - before) % 2 === 1) return quote;
  }
  return json.length;
}

export function checkCounts({ messages, tools }: ChatRequest): void {
  if (messages.length > MOST_MESSAGES) refuse(`The request has more than ${MOST_MESSAGES} messages.`, "messages");
  if (tools.length > MOST_TOOLS) refuse(`The request has more than ${MOST_TOOLS} tools.`, "tools");
}

function refuse(message: string, param?: string): never {
  throw new CallError("invalid_request", message, { param });
}
