import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chat, user } from "../gateway/chat.ts";
import { startServe, turnloom } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";

test("the tarball installs in an empty folder with a plain npm install, and serves there", async () => {
  const cwd = scratchFolder();
  // `npm test` hands this checkout's settings down, and a stranger has none of them.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_config_(onnx|local_prefix|allow)/i.test(name)),
  );
  const npm = (args: string[], folder: string) => execFileSync("npm", args, { cwd: folder, env, encoding: "utf8" });
  const tarball = npm(["pack", "--silent", "--pack-destination", cwd], join(import.meta.dirname, "../..")).trim();
  writeFileSync(join(cwd, "package.json"), '{"type":"module"}');
  npm(["install", "--silent", `./${tarball}`], cwd);

  const installed = { cwd, command: [join(cwd, "node_modules/.bin/turnloom")] };
  const { url } = await startServe([], installed);
  const { message } = await chat(url, [user("What is the capital of France?")], { temperature: 0, max_tokens: 12 });
  expect(message.content).toContain("Paris");

  const program = `import { ChatTemplate, parseJson } from "turnloom";
    console.log(new ChatTemplate("{{ messages | tojson }}").render({ messages: parseJson('[{"a":1.0}]') }));`;
  writeFileSync(join(cwd, "library.js"), program);
  expect((await turnloom(["library.js"], { cwd, command: [process.execPath] })).stdout).toBe('[{"a": 1.0}]\n');
});
