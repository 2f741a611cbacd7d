// Where a request may come from. A browser lets any page post to any address, and DNS rebinding lets the page read too.
import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { CallError } from "../trace/errors.ts";

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1)$/i;
const HOST = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/i;
const PROXY_HEADERS = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

export function isLoopback(hostname: string): boolean {
  return LOOPBACK.test(hostname);
}

/** A Host header's name or address, in lower case. Empty if it is neither. */
export function hostnameOf(host: string): string {
  const [, address, name] = HOST.exec(host) ?? [];
  return (address ?? name ?? "").toLowerCase();
}

/** For a server without keys, which a proxy on its machine would otherwise open to the world. */
export function checkLocal(request: IncomingMessage): void {
  const { headers, httpVersion } = request;
  // With its defaults nginx gives our own address as the host and adds no header. What may still show is the HTTP/1.0
  // of its older releases, or that a page of ours was loaded from another address.
  const isFromPage = headers["user-agent"]?.startsWith("Mozilla/") && !headers.accept?.includes("text/html");
  const page = isFromPage ? (headers.origin ?? headers.referer) : undefined;
  const isProxied =
    httpVersion === "1.0" ||
    PROXY_HEADERS.some((name) => name in headers) ||
    (page !== undefined && !isLoopback(hostnameOf(page.split("/")[2] ?? "")));
  if (isProxied || !isLoopback(hostnameOf(headers.host ?? ""))) {
    refuse(
      "This server has no keys, so it answers only programs on its own machine, and none through a proxy or from another site. " +
        "Make a key with: turnloom keys create NAME",
    );
  }
  checkOrigin(request, []);
}

/** For a server with keys. Nobody can rebind an address, so only names must be listed. */
export function checkSite(request: IncomingMessage, names: readonly string[]): void {
  const hostname = hostnameOf(request.headers.host ?? "");
  if (!isLoopback(hostname) && !names.includes(hostname) && isIP(hostname) === 0) {
    refuse(`This server does not answer to that name. If it should, start it with --allow-host ${hostname || "NAME"}`);
  }
  checkOrigin(request, names);
}

function checkOrigin({ headers, method }: IncomingMessage, names: readonly string[]): void {
  const { host, origin, "sec-fetch-site": site, "sec-fetch-mode": mode } = headers;
  // No page can set these two, and they hold whatever a proxy does to Host. Browsers send them to HTTPS and loopback.
  if (site === "same-origin") return;
  const isVisit = site === "none" || (mode === "navigate" && method === "GET");
  const from = origin?.replace(/^https?:\/\//, "");
  const isOwn = from === undefined || from === host || names.includes(hostnameOf(from));
  if (!isOwn || (site !== undefined && !isVisit)) refuse("This server does not answer pages of other sites.");
}

function refuse(message: string): never {
  throw new CallError("unauthorized", message, { status: 403 });
}
