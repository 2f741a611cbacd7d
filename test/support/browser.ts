import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium } from "playwright-core";

/** The `chromium` on the PATH, or the browser that CHROME_BIN names. */
export function launchChromium(): Promise<Browser> {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROME_BIN ?? onPath.find((file) => existsSync(file));
  if (!executablePath) throw new Error("There is no chromium on the PATH. Install it, or set CHROME_BIN.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
