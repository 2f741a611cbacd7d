// Which server, and which key may go to it.
import { UsageError } from "../../trace/errors.ts";

const HOSTED_URL = "https://tinker.thinkingmachines.dev/services/tinker-prod";

export interface Address {
  url?: string;
  apiKey?: string;
  /** Where a user sets these two, for errors to name. The default is the engine's settings. */
  settings?: { url: string; apiKey: string };
}

export function settingsOf({ settings }: Address): { url: string; apiKey: string } {
  return settings ?? { url: "--url", apiKey: "TURNLOOM_ENGINE_KEY" };
}

/** The official SDK's variables work too. Its key is for its own server, so another `url` never sees it. */
export function resolveAddress(given: Address, env = process.env): Address & { url: string } {
  const bare = (url: string): string => url.replace(/(\/api\/v1)?\/*(?=$|\?)/, "");
  const sdkUrl = bare(env.TINKER_BASE_URL || HOSTED_URL);
  const url = bare(given.url ?? sdkUrl);
  const apiKey = (given.apiKey || (url === sdkUrl ? env.TINKER_API_KEY : undefined))?.trim() || undefined;
  if (url === HOSTED_URL && !apiKey) {
    const flag = settingsOf(given).url;
    throw new UsageError(`Hosted Tinker needs a key in TINKER_API_KEY. For a server of your own, give ${flag}.`);
  }
  return { url, apiKey };
}
