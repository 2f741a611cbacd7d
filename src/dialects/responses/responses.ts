import type { Dialect } from "../dialect.ts";
import { writeOpenAiError } from "../errors.ts";
import { ID_PREFIX } from "./items.ts";
import { readReply, streamReader } from "./read-reply.ts";
import { patchRequest, readRequest, writeRequest } from "./request.ts";
import { streamWriter, writeReply } from "./write-reply.ts";

/** OpenAI's Responses. */
export const responses: Dialect = {
  name: "responses",
  path: "/responses",
  idPrefix: ID_PREFIX,
  readRequest,
  writeReply,
  streamWriter,
  writeError: writeOpenAiError,
  writeRequest,
  patchRequest,
  readReply,
  streamReader,
};
