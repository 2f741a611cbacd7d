// How long until a view is on the screen in Chromium, with 100,000 traces stored.
import type { Page } from "playwright-core";
import { DEFAULT_MODEL } from "../src/gateway/model-choice.ts";
import { launchChromium } from "../test/support/browser.ts";
import { COMMON_WORD, fillStore, LONG_TRACE, RARE_WORD } from "./dashboard-store.ts";
import { inCheckout, withProgram, withScratch } from "./programs.ts";
import { median, type Row } from "./row.ts";

const REPEATS = 5;

/** From the start of a page's load until a frame with `selector` in it has been painted. */
async function timeToLoad(page: Page, url: string, selector: string): Promise<number> {
  await page.goto("about:blank");
  await page.goto(url, { waitUntil: "commit" });
  return page.evaluate(paintedAt(selector));
}

/** From the keystroke, so with the pause that the box waits for further ones. */
async function timeToSearch(page: Page, url: string, words: string): Promise<number> {
  await timeToLoad(page, `${url}/traces`, ".row-link");
  return page.evaluate(`(async () => {
    const [box, start] = [document.querySelector("[type=search]"), performance.now()];
    box.value = ${JSON.stringify(words)};
    box.dispatchEvent(new Event("input"));
    return (await ${paintedAt("td mark")}) - start;
  })()`);
}

/** A timer that is set in an animation frame fires once the frame is painted. */
function paintedAt(selector: string): string {
  return `new Promise(function look(resolve, reject) {
    if (performance.now() > 30000) reject(new Error("Nothing fits ${selector}"));
    else requestAnimationFrame(() => {
      if (document.querySelector("${selector}")) setTimeout(() => resolve(performance.now()));
      else look(resolve, reject);
    });
  })`;
}

async function measure(page: Page, url: string): Promise<Row[]> {
  const cases: Record<string, () => Promise<number>> = {
    "list of 100,000 traces": () => timeToLoad(page, `${url}/traces`, ".row-link"),
    "search for a rare word": () => timeToSearch(page, url, RARE_WORD),
    "search for a common word": () => timeToSearch(page, url, COMMON_WORD),
    "100,000-token trace, messages": () => timeToLoad(page, `${url}/traces/${LONG_TRACE.id}`, ".message"),
    "100,000-token trace, tokens": () => timeToLoad(page, `${url}/tokens/${LONG_TRACE.id}`, ".blocks span"),
  };
  // The first screen, as a user gets it from the server's welcome.
  await timeToLoad(page, url, ".welcome");
  await page.waitForTimeout(1000);
  const rows: Row[] = [];
  for (const [name, time] of Object.entries(cases)) {
    const times: number[] = [];
    while (times.length < REPEATS) times.push(await time());
    for (const [which, ours] of [
      ["first", times[0]!],
      ["median", median(times)],
    ] as const) {
      rows.push({
        name: "dashboard",
        case: `${name} (${which})`,
        peer: null,
        ours,
        theirs: null,
        unit: "ms",
        ratio: null,
      });
    }
  }
  return rows;
}

export function run(): Promise<Row[]> {
  return withScratch(async (home) => {
    await fillStore(home, DEFAULT_MODEL);
    const args = [inCheckout("dist/cli/main.js"), "serve", "--port", "0", "--home", home];
    return withProgram({ name: "turnloom serve", file: process.execPath, args }, async (server) => {
      const [url] = /http:\S+/.exec(await server.nextLine())!;
      const browser = await launchChromium();
      try {
        return await measure(await browser.newPage({ viewport: { width: 1440, height: 900 } }), url);
      } finally {
        await browser.close();
      }
    });
  });
}
