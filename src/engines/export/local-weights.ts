import { join } from "node:path";
import type { Version } from "../../trace/trace.ts";
import { withScratchFolder } from "../scratch-folder.ts";
import type { Address } from "../tinker/address.ts";
import { isRemoteVersion } from "../tinker/pointer.ts";

/** A Tinker server that only trains has a key of its own, since the engine's is for the server that samples. */
export function learnerAddress(url: string | undefined): Address {
  const settings = { url: "--learner-url", apiKey: "TURNLOOM_LEARNER_KEY" };
  return { url, apiKey: process.env[settings.apiKey], settings };
}

/** Hands `read` a PEFT folder, which is fetched, and then removed, if a Tinker server holds the version's weights. */
export async function withLocalWeights<Result>(
  { folder }: Version,
  learnerUrl: string | undefined,
  read: (folder: string) => Result | Promise<Result>,
): Promise<Result> {
  if (!isRemoteVersion(folder)) return read(folder);
  const { fetchRemoteVersion } = await import("../tinker/download.ts");
  return withScratchFolder(async (scratch) => {
    await fetchRemoteVersion(folder, join(scratch, "adapter"), learnerAddress(learnerUrl));
    return read(join(scratch, "adapter"));
  });
}
