import type { Dialect } from "../dialect.ts";
import { writeOpenAiError } from "../errors.ts";
import { readReply, streamReader } from "./read-reply.ts";
import { asksForUsage, patchRequest, readRequest, writeRequest } from "./request.ts";
import { streamWriter, writeReply } from "./write-reply.ts";

/** OpenAI's Chat Completions. */
export const chat: Dialect = {
  name: "chat",
  path: "/chat/completions",
  idPrefix: "chatcmpl-",
  readRequest,
  writeReply,
  streamWriter,
  writeError: writeOpenAiError,
  writeRequest,
  patchRequest,
  // A client that did not ask for the usage chunk may read `choices[0]` of every chunk.
  isUnasked: (wire, data) => !asksForUsage(wire) && /"choices":\s*\[\s*\]/.test(data) && /"usage":\s*\{/.test(data),
  readReply,
  streamReader,
};
