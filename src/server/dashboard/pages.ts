// The built application. Every view's URL gets the same page, which reads its own address.
import { readFile } from "node:fs/promises";
import { type Context, Hono } from "hono";
import { getMimeType } from "hono/utils/mime";
import { CallError } from "../../trace/errors.ts";

/** The same folder from src/ as from dist/. */
const BUILT = new URL("../../../dist/web/", import.meta.url);
const VIEWS = ["chat", "traces", "tokens", "feedback", "runs", "compare", "lessons", "adapters"];
const ASSET_NAME = /^[\w-]+\.\w+$/;

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy allowed, the browser refuses every way of turning a string into markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

async function sendFile(c: Context, path: string, caching: string): Promise<Response | undefined> {
  try {
    return c.body(await readFile(new URL(path, BUILT)), 200, {
      "content-type": getMimeType(path) ?? "application/octet-stream",
      "cache-control": caching,
      "content-security-policy": POLICY,
      "x-content-type-options": "nosniff",
      "referrer-policy": "same-origin",
    });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

export function pageRoutes(onVisit: () => void): Hono {
  const paths = ["/", ...VIEWS.flatMap((view) => [`/${view}`, `/${view}/:id`])];
  return new Hono()
    .on("GET", paths, async (c) => {
      onVisit();
      const page = await sendFile(c, "index.html", "no-cache");
      return page ?? c.text("The dashboard has not been built. Run `npm run build`, then reload this page.", 503);
    })
    .get("/assets/:name", async (c) => {
      const name = c.req.param("name");
      // Each name holds a hash of the file's content.
      const file = ASSET_NAME.test(name) && (await sendFile(c, `assets/${name}`, "max-age=31536000, immutable"));
      if (!file) throw new CallError("not_found", `There is no file ${c.req.path}.`);
      return file;
    });
}
