import { CallError } from "../trace/errors.ts";
import type { JsonObject } from "../trace/json.ts";
import type { WireRequest } from "./dialect.ts";
import { isObject, parseObject } from "./json-text.ts";

const NAMED_AT_MOST = 10;

/** For any engine but a relay in the caller's dialect. */
export function refuseUntranslated({ untranslated }: WireRequest): void {
  if (untranslated.length === 0) return;
  const more = untranslated.length > NAMED_AT_MOST ? ` and ${untranslated.length - NAMED_AT_MOST} more` : "";
  const message = `This engine cannot honour ${untranslated.slice(0, NAMED_AT_MOST).join(", ")}${more}.`;
  throw new CallError("invalid_request", message, { param: untranslated[0]!.split(" (")[0] });
}

/** Throws if any of `asked` is a field that the API named by `title` lacks. */
export function refuseLacking(title: string, lacking: readonly string[], asked: readonly string[]): void {
  const param = asked.find((field) => lacking.includes(field));
  if (param) throw new CallError("invalid_request", `The ${title} API has no ${param}.`, { param });
}

/** The provider's own body, where it has the shape that the caller expects. Anthropic's has a `type`; OpenAI's has none. */
function providerBody({ upstream }: CallError, type: "error" | undefined): string | undefined {
  const body = upstream && parseObject(upstream.body);
  return body && isObject(body.error) && body.type === type ? upstream.body : undefined;
}

const OPENAI_CODES: Record<number, string> = { 401: "invalid_api_key", 429: "rate_limit_exceeded" };

export function openAiError({ kind, status, message, param }: CallError): JsonObject {
  return {
    message,
    type: status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error",
    param: param ?? null,
    // Agents look for this code to know that they must compact their history.
    code: kind === "context_length" ? "context_length_exceeded" : (OPENAI_CODES[status] ?? null),
  };
}

export function writeOpenAiError(error: CallError): string {
  return providerBody(error, undefined) ?? JSON.stringify({ error: openAiError(error) });
}

const ANTHROPIC_TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  504: "timeout_error",
  529: "overloaded_error",
};

export function anthropicError({ kind, status, message }: CallError): JsonObject {
  const type = ANTHROPIC_TYPES[status] ?? (status >= 500 ? "api_error" : "invalid_request_error");
  // Anthropic has no code for this, so agents look for its wording.
  const overlong = kind === "context_length" && !message.includes("prompt is too long");
  return { type: "error", error: { type, message: overlong ? `prompt is too long: ${message}` : message } };
}

export function writeAnthropicError(error: CallError): string {
  return providerBody(error, "error") ?? JSON.stringify(anthropicError(error));
}
