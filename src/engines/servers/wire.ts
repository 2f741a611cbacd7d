// Requests out and replies in, streamed or not.
import type { JsonText } from "../../trace/json.ts";
import { providerError } from "../../trace/provider-error.ts";
import type { ServerEvent, UpstreamRequest, UpstreamServer } from "../upstream.ts";

/** Above any vocabulary. Only the pages that are used take memory. */
const TABLE_SIZE = 2 ** 20;
/** Each id's digits and a comma, as the eight bytes of a float; filled in as ids are met. */
const spellings = new Float64Array(TABLE_SIZE);
const spellingLengths = new Uint8Array(TABLE_SIZE);
const spellingBytes = Buffer.from(spellings.buffer);

/** What `ids.join()` gives, several times sooner. A long prompt's ids are nearly all of a request. */
function joinIds(ids: Uint32Array): string {
  const bytes = Buffer.allocUnsafe(ids.length * 8);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  let end = 0;
  for (let index = 0; index < ids.length; index++) {
    const id = ids[index]!;
    if (id >= TABLE_SIZE) return ids.join();
    if (spellingLengths[id] === 0) spellingLengths[id] = spellingBytes.write(`${id},`, id * 8, "latin1");
    view.setFloat64(end, spellings[id]!, true);
    end += spellingLengths[id]!;
  }
  return bytes.toString("latin1", 0, end - 1);
}

/** A JSON object with `ids` under `name`, and then `fields`, which has at least one. */
export function bodyWithIds(name: string, ids: Uint32Array, fields: object): JsonText {
  return `{"${name}":[${joinIds(ids)}],${JSON.stringify(fields).slice(1)}`;
}

/** The chunks of a stream, batched as they arrived; or the whole reply, as the only chunk. */
export async function* replyChunks<Chunk>(
  server: UpstreamServer,
  request: UpstreamRequest,
  stream: boolean,
): AsyncGenerator<Chunk[]> {
  if (!stream) {
    yield [parseChunk(server, await server.text(request))];
    return;
  }
  for await (const events of await server.events(request)) {
    yield events.filter(carriesChunk).map(({ data }) => parseChunk(server, data));
  }
}

function carriesChunk({ data }: ServerEvent): boolean {
  return data !== "[DONE]";
}

function parseChunk<Chunk>(server: UpstreamServer, text: string): Chunk {
  const chunk = server.parse<(Chunk & { error?: unknown }) | null>(text);
  if (typeof chunk !== "object" || chunk === null) throw server.badReply("is not a JSON object", text);
  if (chunk.error) throw providerError(server.redact(text));
  return chunk;
}
