import { openAiError } from "../../dialects/errors.ts";
import { asCallError } from "../../gateway/call.ts";
import { adviceOn } from "../../gateway/http.ts";

/** CLaaS's status for a body or a query that does not fit its schema. */
export const UNPROCESSABLE = 422;

/** One body that CLaaS's clients and OpenAI's SDKs both read. */
export function answerWithDetail(thrown: Error): Response {
  const error = asCallError(thrown);
  return Response.json(
    { detail: error.message, error: openAiError(error) },
    { status: error.status, headers: adviceOn(error) },
  );
}
