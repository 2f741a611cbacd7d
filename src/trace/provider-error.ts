// What an engine's or a provider's error means, whether it came as an HTTP status or inside a stream.
import { CallError } from "./errors.ts";
import type { Json, JsonObject } from "./json.ts";

const LONGEST_MESSAGE = 2000;

const OVERLONG_CODES = ["context_length_exceeded", "exceed_context_size_error", "prompt_too_long"];

/** Each needs a word of excess, since a validation error may quote a prompt that merely speaks of context. */
const OVERLONG_WORDING = [
  /maximum (context|prompt) length (is|of)/i,
  /(exceed|longer than|larger than|greater than)[^.]{0,60}(context[ _](length|window|size|limit)|model length|max_model_len)/i,
  /context[ _](length|window|size|limit)[^.]{0,20}(exceeded|is only)/i,
  /(prompt|input)[ _](is )?too[ _]long/i,
  /tokens? (count )?[^.]{0,20}exceeds? the (configured limit|maximum)/i,
  /exceeded model token limit/i,
];

/** A rate limit or a refused key may speak of token limits too. */
const OVERLONG_STATUSES = [400, 413, 422, 500];

/** For errors inside a stream, which have no HTTP status of their own. */
const STATUS_BY_CODE = new Map<Json | undefined, number>([
  ["rate_limit_exceeded", 429],
  ["rate_limit_error", 429],
  ["overloaded_error", 529],
  ["invalid_prompt", 400],
  ["invalid_request_error", 400],
]);

/** `body` is the provider's error as it came: JSON in any of the usual shapes, or plain text. */
export function providerError(body: string, http?: { status: number; headers: Record<string, string> }): CallError {
  const fields = errorFields(body);
  const said = fields.message ?? fields.detail ?? body;
  const message = (typeof said === "string" ? said : JSON.stringify(said)).trim().slice(0, LONGEST_MESSAGE);
  const status = http?.status ?? statusOf(fields);
  const overlong =
    OVERLONG_CODES.some((code) => code === fields.code || code === fields.type) ||
    (OVERLONG_STATUSES.includes(status ?? 400) && OVERLONG_WORDING.some((wording) => wording.test(message)));
  return new CallError(overlong ? "context_length" : "provider", message || `The upstream answered ${status}.`, {
    status,
    param: typeof fields.param === "string" ? fields.param : undefined,
    upstream: http && { body, headers: http.headers },
  });
}

function statusOf({ code, type }: JsonObject): number | undefined {
  if (typeof code === "number" && code >= 400 && code < 600) return code;
  return STATUS_BY_CODE.get(code) ?? STATUS_BY_CODE.get(type);
}

function errorFields(body: string): JsonObject {
  try {
    const parsed = JSON.parse(body);
    const error = parsed.error ?? parsed;
    return typeof error === "string" ? { message: error } : error;
  } catch {
    return {};
  }
}
