// What the server is serving now, which every view needs.
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { apiPath, nextPoll, POLL_MS, reasonOf, requestJson } from "./api.ts";
import { hasKey, setKey } from "./key.ts";
import { share } from "./shared.ts";

/** `locked` is set while the server wants a key that this tab does not have. */
export const server = share<{ state?: ServerState; error?: string; locked?: boolean }>({});

export async function refreshServer(): Promise<void> {
  const next = await requestJson<ServerState>(apiPath(["state"])).then(
    (state) => ({ state }),
    (error) => {
      if (error.cause !== 401 && error.cause !== 403) return { ...server.value, error: reasonOf(error) };
      return { locked: true, error: hasKey() || error.cause === 403 ? reasonOf(error) : undefined };
    },
  );
  if (JSON.stringify(next) !== JSON.stringify(server.value)) server.set(next);
}

export async function signIn(key: string): Promise<void> {
  setKey(key);
  await refreshServer();
  if (server.value.locked) setKey(undefined);
}

/** Loading afresh drops the conversation too. */
export function signOut(): void {
  setKey(undefined);
  location.reload();
}

export async function watchServer(): Promise<void> {
  for (;;) {
    if (!server.value.locked) await refreshServer();
    await nextPoll(POLL_MS);
  }
}

export async function changeAdapter(
  name: string,
  action: "use" | "pin" | "unpin" | "rollback",
  version?: number,
): Promise<void> {
  await requestJson(apiPath(["adapters", name, action]), { version });
  await refreshServer();
}
