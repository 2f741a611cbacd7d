// Turnloom as a stranger has it: installed by npm in a folder outside the checkout.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect } from "vitest";
import { chat, user } from "../gateway/chat.ts";
import { startServe, turnloom } from "./cli.ts";
import { post } from "./gateway.ts";
import { scratchFolder } from "./scratch.ts";
import { writeTrainableModel } from "./trainable-model.ts";

export const CHECKOUT = join(import.meta.dirname, "../..");
export const TINY_MODEL = "owner/tiny";

/** The Node that runs the tests, and those from scripts/install-peers.sh. */
export const NODES = [
  { release: Number.parseInt(process.versions.node, 10), node: process.execPath },
  ...[22, 24].map((release) => ({ release, node: join(CHECKOUT, `.cache/node-${release}/bin/node`) })),
];

const pathWith = (node: string) => dirname(node) + delimiter + process.env.PATH;

/** Runs the npm that comes with `node`. */
export function npm(args: string[], cwd: string, node = process.execPath) {
  // `npm test` hands this checkout's settings down, and a stranger has none of them.
  const own = Object.entries(process.env).filter(([name]) => !/^npm_config_(onnx|local_prefix|allow)/i.test(name));
  const env = { ...Object.fromEntries(own), PATH: pathWith(node) };
  return execFileSync("npm", [...args, "--loglevel=error"], { cwd, env, encoding: "utf8" }).trim();
}

/** A Hugging Face home whose cache holds `TINY_MODEL`. */
export async function tinyHubHome() {
  const home = scratchFolder();
  const repository = join(home, "hub/models--owner--tiny");
  await writeTrainableModel(join(repository, "snapshots/abc"));
  mkdirSync(join(repository, "refs"));
  writeFileSync(join(repository, "refs/main"), "abc");
  return home;
}

/** How to run the command that is installed in `folder`, from there. */
export function installedIn(folder: string, node = process.execPath) {
  return { cwd: folder, command: [join(folder, "node_modules/.bin/turnloom")], env: { PATH: pathWith(node) } };
}

export async function jsonFrom(args: string[], options: Parameters<typeof turnloom>[1]) {
  const { code, stdout, stderr } = await turnloom([...args, "--json"], options);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

/** Serves a model and the dashboard, learns from feedback, and evaluates an environment in TypeScript. */
export async function expectMainJob(folder: string, node = process.execPath) {
  const installed = installedIn(folder, node);
  const flags = ["--model", await writeTrainableModel(scratchFolder()), "--home", scratchFolder()];
  const { url, child } = await startServe(flags, installed);

  const page = await (await fetch(url)).text();
  const script = await fetch(new URL(/<script[^>]* src="([^"]+)"/.exec(page)![1], url));
  expect([script.status, script.headers.get("content-type")]).toEqual([200, expect.stringContaining("javascript")]);

  const ask = () => chat(url, [user("Hi")], { model: "default", max_tokens: 4, temperature: 0, logprobs: true });
  const before = await ask();
  const learnt = await post(`${url}/v1/feedback`, { id: before.id, feedback: "Say hello." });
  expect(await learnt.json()).toMatchObject({ status: "trained", serving: 1 });
  expect((await ask()).logprobs.content[0].logprob).not.toBeCloseTo(before.logprobs.content[0].logprob, 4);
  child.kill();

  const { file } = await jsonFrom(["init", `env-${Date.now()}.ts`], installed);
  const sampled = await jsonFrom(["eval", file, "--limit", "2", "--max-tokens", "4", ...flags], installed);
  expect(sampled).toMatchObject({ episodes: 2, errors: 0 });
}
