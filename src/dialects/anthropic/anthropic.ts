import type { Dialect } from "../dialect.ts";
import { writeAnthropicError } from "../errors.ts";
import { writeBlocks } from "./blocks.ts";
import { readReply, streamReader } from "./read-reply.ts";
import { patchRequest, readRequest, writeRequest } from "./request.ts";
import { streamWriter, writeReply } from "./write-reply.ts";

/** Anthropic's Messages. */
export const anthropic: Dialect = {
  name: "anthropic",
  path: "/messages",
  idPrefix: "msg_",
  readRequest,
  checkReply: ({ message }) => void writeBlocks(message),
  writeReply,
  streamWriter,
  writeError: writeAnthropicError,
  writeRequest,
  patchRequest,
  readReply,
  streamReader,
};
