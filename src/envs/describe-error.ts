import { basename, dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { messageOf } from "../trace/errors.ts";

const OUR_FOLDER = dirname(dirname(fileURLToPath(import.meta.url)));
const NOT_THE_USERS = ["node:", "node_modules", OUR_FOLDER, pathToFileURL(OUR_FOLDER).href];

/** An error's message, with the nearest line of the user's own code that led to it. */
export function describeError(error: unknown): string {
  const frames = (error instanceof Error && error.stack?.match(/^ +at .*:\d+:\d+\)?$/gm)) || [];
  const own = frames.find((frame) => !NOT_THE_USERS.some((part) => frame.includes(part)));
  return own ? `${messageOf(error)} (${basename(own).replace(/:\d+\)?$/, "")})` : messageOf(error);
}
