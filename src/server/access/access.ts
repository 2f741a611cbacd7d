// Who may call a server. Once its home folder has had a key, every caller needs one.
import type { IncomingMessage } from "node:http";
import { type Context, Hono } from "hono";
import { type HttpEnv, keyOf, type ListenOptions } from "../../gateway/http.ts";
import { checkLocal, checkSite, hostnameOf, isLoopback } from "../../gateway/sites.ts";
import { digestOfSecret, findPermit, hasKeys, listKeys, newSecret } from "../../store/keys.ts";
import type { Store } from "../../store/store.ts";
import { CallError, UsageError } from "../../trace/errors.ts";
import { hasScope, type Permit, type Scope, UNRESTRICTED } from "../../trace/permit.ts";
import { scopesOf } from "./route-scopes.ts";

export interface AccessOptions extends Pick<ListenOptions, "host"> {
  /** The DNS names by which callers or a proxy reach the server. Like a `host` beyond loopback, they need a key. */
  allowHosts?: readonly string[];
}

export interface Access {
  needsKey(): boolean;
  checkSource(request: IncomingMessage): void;
  /** The same routes, each behind the scopes that it needs. */
  protect(routes: Hono<HttpEnv>): Hono<HttpEnv>;
  /** A key that is stored nowhere and ends with the server. */
  issueKey(permit: Permit): string;
}

export function checkExposure(store: Store, { host = "127.0.0.1", allowHosts = [] }: AccessOptions): void {
  const malformed = allowHosts.find((name) => hostnameOf(name) === "");
  if (malformed !== undefined) {
    throw new UsageError(`--allow-host takes a name such as llm.example.com, not ${JSON.stringify(malformed)}.`);
  }
  if (host === "") throw new UsageError("--host takes an address, such as 0.0.0.0 for all of this machine's.");
  if (isLoopback(host) && allowHosts.length === 0) return;
  if (listKeys(store).some(({ revokedAt }) => revokedAt === undefined)) return;
  throw new UsageError(
    `A server that other machines can reach needs a key, and ${store.home} has none. ` +
      "Make one with: turnloom keys create NAME --scope admin",
  );
}

export function openAccess(store: Store, options: AccessOptions): Access {
  checkExposure(store, options);
  const names = [options.host ?? [], options.allowHosts ?? []].flat().map(hostnameOf).filter(Boolean);
  const issued = new Map<string, Permit>();
  let isLocked = hasKeys(store);

  function needsKey(): boolean {
    isLocked ||= hasKeys(store);
    return isLocked;
  }

  /** `checkSource` has just brought `isLocked` up to date. */
  function permitFor(c: Context<HttpEnv>): Permit {
    if (!isLocked) return UNRESTRICTED;
    const key = keyOf(c);
    if (key === "") {
      throw new CallError("unauthorized", "This server needs a key, as Authorization: Bearer KEY or x-api-key: KEY.");
    }
    const digest = digestOfSecret(key);
    const permit = findPermit(store, digest) ?? issued.get(digest.toString("hex"));
    if (!permit) throw new CallError("unauthorized", "This key is unknown or has been revoked.");
    return permit;
  }

  function admit(c: Context<HttpEnv>, scopes: readonly Scope[]): void {
    const permit = permitFor(c);
    c.env.permit = permit;
    if (scopes.some((scope) => hasScope(permit, scope))) return;
    throw new CallError("unauthorized", `This needs a key with the scope ${scopes.join(" or ")}.`, { status: 403 });
  }

  return {
    needsKey,
    checkSource: (request) => (needsKey() ? checkSite(request, names) : checkLocal(request)),
    protect({ routes }): Hono<HttpEnv> {
      const guarded = new Hono<HttpEnv>();
      for (const { method, path, handler } of routes) {
        const scopes = scopesOf(method, path);
        guarded.on(method, path, (c, next) => {
          admit(c, scopes);
          return handler(c, next);
        });
      }
      return guarded;
    },
    issueKey(permit): string {
      const key = newSecret();
      issued.set(digestOfSecret(key).toString("hex"), permit);
      return key;
    },
  };
}
