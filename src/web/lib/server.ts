// What the server is serving now, which every view needs.
import type { ServerState } from "../../server/dashboard/dashboard.ts";
import { apiPath, nextPoll, POLL_MS, reasonOf, requestJson } from "./api.ts";
import { share } from "./shared.ts";

export const server = share<{ state?: ServerState; error?: string }>({});

export async function refreshServer(): Promise<void> {
  const next = await requestJson<ServerState>(apiPath(["state"])).then(
    (state) => ({ state }),
    (error) => ({ state: server.value.state, error: reasonOf(error) }),
  );
  if (JSON.stringify(next) !== JSON.stringify(server.value)) server.set(next);
}

export async function watchServer(): Promise<void> {
  for (;;) {
    await refreshServer();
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
