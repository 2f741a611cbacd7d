// A reply from a provider. In the caller's own dialect the provider's bytes are passed on; otherwise they are translated.
import type { Dialect } from "../dialects/dialect.ts";
import { DIALECTS } from "../dialects/dialects.ts";
import { refuseUntranslated } from "../dialects/errors.ts";
import { frame } from "../dialects/frames.ts";
import type { Relay } from "../engines/relay.ts";
import type { UpstreamRequest, UpstreamServer } from "../engines/upstream.ts";
import { CallError } from "../trace/errors.ts";
import type { ChatRequest, Reply, ReplyDelta } from "../trace/exchange.ts";
import type { Caller, Exchange, RelayedReply } from "./source.ts";

/** How long a provider may keep a stream open after its terminal event, in milliseconds. */
const LINGER = 1000;

const withoutResponses = new WeakSet<UpstreamServer>();

/** One request to one server. */
interface Attempt {
  server: UpstreamServer;
  dialect: Dialect;
  request: UpstreamRequest;
  /** Set where the caller speaks `dialect`. */
  passingTo: Caller | undefined;
}

export async function relayReply(relay: Relay, exchange: Exchange): Promise<RelayedReply> {
  const server = relay.upstream.pick(exchange.traceId);
  const ask = (dialect: Dialect): Promise<RelayedReply> => askIn(dialect, relay, server, exchange);
  if (relay.engine === "anthropic") return ask(DIALECTS.anthropic);
  if (exchange.caller?.dialect.name !== "responses" || withoutResponses.has(server)) return ask(DIALECTS.chat);
  try {
    return await ask(DIALECTS.responses);
  } catch (error) {
    if (!isMissingRoute(error)) throw error;
    const relayed = await ask(DIALECTS.chat);
    withoutResponses.add(server);
    return relayed;
  }
}

/** The answer to a request to count tokens. An `openai` server may have Anthropic's route for that, or OpenAI's. */
export async function relayCount(
  relay: Relay,
  { dialect, wire, header }: Caller,
  request: ChatRequest,
): Promise<string> {
  try {
    return await relay.forward("POST", "/messages/count_tokens", dialect.patchRequest(wire, request), header);
  } catch (error) {
    if (relay.engine !== "openai" || !isMissingRoute(error)) throw error;
    refuseUntranslated(wire);
    const body = DIALECTS.responses.writeRequest({ ...request, settings: {}, user: undefined }, false);
    return relay.forward("POST", "/responses/input_tokens", body);
  }
}

/** A server that has the route also answers 404, for a model, a response or an item that it does not know. */
function isMissingRoute(error: unknown): boolean {
  if (!(error instanceof CallError) || !error.upstream) return false;
  const namesSomething = error.param || /\b(model|deployment|response|item|conversation)\b/i.test(error.message);
  return error.status === 405 || error.status === 501 || (error.status === 404 && !namesSomething);
}

async function askIn(
  dialect: Dialect,
  relay: Relay,
  server: UpstreamServer,
  exchange: Exchange,
): Promise<RelayedReply> {
  const { caller, request, signal } = exchange;
  const passingTo = caller?.dialect.name === dialect.name ? caller : undefined;
  if (caller && !passingTo) refuseUntranslated(caller.wire);
  const stream = caller ? caller.wire.stream : exchange.sink !== undefined;
  const body = passingTo ? dialect.patchRequest(passingTo.wire, request) : dialect.writeRequest(request, stream);
  const headers = relay.passedHeaders(passingTo && ((name) => passingTo.header(name)));
  headers["x-session-id"] = encodeURIComponent(exchange.traceId);
  const attempt = { server, dialect, passingTo, request: { path: dialect.path, body, headers, signal } };

  const relayed = await (stream ? readStream(attempt, exchange) : readBody(attempt));
  const { reply } = relayed;
  reply.id = (passingTo && reply.id) || exchange.id;
  reply.model ||= request.model;
  if (!passingTo) caller?.dialect.checkReply?.(reply);
  return relayed;
}

async function readBody({ server, dialect, request, passingTo }: Attempt): Promise<RelayedReply> {
  const text = await server.text(request);
  const reply = withoutSecrets(server, () => dialect.readReply(text));
  return passingTo ? { reply, verbatim: text } : { reply };
}

async function readStream({ server, dialect, request, passingTo }: Attempt, exchange: Exchange): Promise<RelayedReply> {
  const { sink } = exchange;
  const hangUp = new AbortController();
  const batches = await server.events({ ...request, signal: AbortSignal.any([exchange.signal, hangUp.signal]) });
  const reader = dialect.streamReader();
  const wire = sink && passingTo?.wire;
  let reply: Reply | undefined;
  let held = "";
  let lingering: NodeJS.Timeout | undefined;

  sink?.open(wire !== undefined);
  try {
    for await (const events of batches) {
      let frames = "";
      const deltas: ReplyDelta[] = [];
      for (const event of events) {
        if (event.data === "") continue;
        if (!reply) deltas.push(...withoutSecrets(server, () => reader.read(event)));
        reply = reader.reply;
        if (!wire || dialect.isUnasked?.(wire, event.data)) continue;
        if (reply) held += frame(event.data, event.event);
        else frames += frame(event.data, event.event);
      }
      if (reader.begun) exchange.onOutput?.();
      if (frames) sink?.frames(frames);
      for (const delta of deltas) sink?.delta(delta);
      if (reply) lingering ??= setTimeout(() => hangUp.abort(), LINGER);
    }
  } catch (error) {
    // After the terminal event the reply is whole, whatever becomes of the connection.
    if (!lingering) throw error;
  } finally {
    clearTimeout(lingering);
  }
  if (!reply) throw server.badReply("ended before its terminal event");
  return wire ? { reply, verbatim: held } : { reply };
}

/** An error inside a 200 response has not been through the client's own redaction. */
function withoutSecrets<Result>(server: UpstreamServer, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    throw new CallError(error.kind, server.redact(error.message), { status: error.status, param: error.param });
  }
}
