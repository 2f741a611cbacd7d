// The routes that agents call. Each is also under /t/TRACE, which names the trace.
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import type { Dialect, FindHistory } from "../dialects/dialect.ts";
import { DIALECTS } from "../dialects/dialects.ts";
import { CallError } from "../trace/errors.ts";
import type { Reply } from "../trace/exchange.ts";
import { newId } from "../trace/ids.ts";
import { charactersIn } from "../trace/json.ts";
import { asCallError } from "./call.ts";
import type { Desk, Visitor } from "./desk.ts";
import { EventStream } from "./event-stream.ts";
import { errorResponse, type HttpEnv, keyOf, permitOf, readBody, sendJson } from "./http.ts";
import { countTokens, listModels } from "./lookups.ts";
import { checkBodySize, checkCounts, checkShape, MOST_MESSAGES } from "./request-limits.ts";
import { type Deduplicate, RETRY_COUNT_HEADER } from "./retries.ts";
import type { Caller } from "./source.ts";

export const TRACE_PREFIX = "/t/:trace";

/** Up to this length a body parses in milliseconds whatever its shape, and the dialect then checks its depth. */
const HARMLESS_CHARACTERS = 2 ** 18;

export function modelRoutes(
  deskFor: (visitor: Visitor) => Desk,
  deduplicate: Deduplicate,
  keepAliveMs: number,
): Hono<HttpEnv> {
  async function answer(c: Context<HttpEnv>, dialect: Dialect): Promise<Response> {
    const visitor = visitorOf(c);
    const desk = deskFor(visitor);
    const caller = await callerOf(c, dialect, desk);
    const { wire } = caller;
    const { outgoing } = c.env;
    const id = `${dialect.idPrefix}${newId()}`;
    const writerFor = (head: Pick<Reply, "id" | "model"> = { id, model: desk.model.name ?? wire.request.model }) =>
      dialect.streamWriter(wire, head);
    const retryCount = caller.header(RETRY_COUNT_HEADER);
    let leads = false;
    const ownsReply = (): boolean => leads && desk.model.kind === "tokens";
    const sink = wire.stream ? new EventStream(outgoing, writerFor, keepAliveMs, ownsReply) : undefined;
    try {
      const attempt = deduplicate(
        { scope: `${visitor.key} ${c.req.path} `, body: wire.text, retryCount },
        async (signal) => {
          leads = true;
          return desk.call({ id, request: wire.request, caller, sink, signal });
        },
      );
      outgoing.once("close", () => outgoing.writableEnded || attempt.abandon());
      const answer = await attempt.answer;
      if (!sink) return sendJson(c, answer.verbatim ?? dialect.writeReply(wire, answer.reply));
      sink.end(answer);
    } catch (thrown) {
      const error = asCallError(thrown);
      sink?.fail(error);
      if (!sink?.begun) return errorResponse(dialect, error);
    }
    return RESPONSE_ALREADY_SENT;
  }

  const routes = new Hono<HttpEnv>();
  for (const dialect of Object.values(DIALECTS)) routes.post(dialect.path, (c) => answer(c, dialect));
  routes.post("/messages/count_tokens", async (c) => {
    const desk = deskFor(visitorOf(c));
    return sendJson(c, await countTokens(desk, await callerOf(c, DIALECTS.anthropic, desk)));
  });
  // Hono answers HEAD with this handler too, and needs a real response for that.
  routes.get("/models", async (c) =>
    c.body(await listModels(deskFor(visitorOf(c))), 200, { "content-type": "application/json" }),
  );
  return new Hono<HttpEnv>().route("/v1", routes).route(`${TRACE_PREFIX}/v1`, routes);
}

function visitorOf(c: Context<HttpEnv>): Visitor {
  return { key: keyOf(c), permit: permitOf(c), traceId: c.req.param("trace") };
}

async function callerOf(c: Context<HttpEnv>, dialect: Dialect, desk: Desk): Promise<Caller> {
  const text = await readBody(c);
  if (text.length > HARMLESS_CHARACTERS) checkShape(text);
  const wire = dialect.readRequest(text, withinLimits(desk.findHistory));
  checkCounts(wire.request);
  return { dialect, wire, header: (name) => headerOf(c, name) };
}

/** A few bytes can refer to a long stored reply, so references count as what they stand for. */
function withinLimits(findHistory: FindHistory): FindHistory {
  let lookups = 0;
  let characters = 0;
  return (id) => {
    if (++lookups > MOST_MESSAGES) {
      throw new CallError("invalid_request", `The request refers to more than ${MOST_MESSAGES} stored items.`);
    }
    const history = findHistory(id);
    characters += charactersIn(history?.messages.at(-1));
    checkBodySize(characters);
    return history;
  };
}

function headerOf(c: Context<HttpEnv>, name: string): string | undefined {
  return c.env.incoming.headers[name.toLowerCase()]?.toString();
}
