import { once } from "node:events";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { chat, user } from "../gateway/chat.ts";
import { startServe, turnloom } from "../support/cli.ts";
import {
  CHECKOUT,
  expectMainJob,
  installedIn,
  jsonFrom,
  NODES,
  npm,
  TINY_MODEL,
  tinyHubHome,
} from "../support/installed.ts";
import { scratchFolder } from "../support/scratch.ts";
import { beside, SEALED, traced } from "../support/sealed-network.ts";
import { writeTrainableModel } from "../support/trainable-model.ts";

const folder = mkdtempSync(join(tmpdir(), "turnloom-"));
const installed = installedIn(folder);

beforeAll(() => {
  const tarball = npm(["pack", "--silent", "--pack-destination", folder], CHECKOUT).split("\n").at(-1);
  npm(["install", `./${tarball}`], folder);
  npm(["exec", "--no", "turnloom", "init", "my-env.ts"], folder);
});
afterAll(() => rmSync(folder, { recursive: true }));

test.each(NODES)("the tarball, installed by a plain npm install, does the main job on Node $release", ({ node }) =>
  expectMainJob(folder, node),
);

test("it serves the default model", async () => {
  const { url } = await startServe(["--home", scratchFolder()], installed);
  const { message } = await chat(url, [user("What is the capital of France?")], { temperature: 0, max_tokens: 12 });
  expect(message.content).toContain("Paris");
});

test("a program imports it, and the compiler checks an environment against its types", async () => {
  const program = `import { ChatTemplate, defineEnv, parseJson } from "turnloom";
    // @ts-expect-error: these tasks have no \`question\`
    defineEnv({ name: "typo", tasks: [{ q: "?" }], prompt: ({ question }) => question, rewards: { one: () => 1 } });
    console.log(new ChatTemplate("{{ messages | tojson }}").render({ messages: parseJson('[{"a":1.0}]') }));`;
  writeFileSync(join(folder, "library.mts"), program);
  const tsc = { cwd: folder, command: [join(CHECKOUT, "node_modules/.bin/tsc")] };
  const compiled = await turnloom(["--strict", "--module", "nodenext", "library.mts", "my-env.ts"], tsc);
  expect(compiled).toMatchObject({ code: 0, stdout: "" });
  const ran = await turnloom(["library.mjs"], { cwd: folder, command: [process.execPath] });
  expect(ran.stdout).toBe('[{"a": 1.0}]\n');
});

test("without ONNX Runtime's binary, the embedded engine says what to do, and the rest works", async () => {
  const [model, home] = [
    ["--model", await writeTrainableModel(scratchFolder())],
    ["--home", scratchFolder()],
  ];
  const upstream = await startServe([...model, "--home", scratchFolder()], installed);
  const binaries = join(folder, "node_modules/turnloom/node_modules/onnxruntime-node/bin");
  renameSync(binaries, `${binaries}-away`);
  onTestFinished(() => renameSync(`${binaries}-away`, binaries));

  expect(await turnloom(["serve", "--port", "0", ...model, ...home], installed)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/cannot load ONNX Runtime.*--engine and --url/s),
  });
  const relay = await startServe(["--engine", "openai", "--url", `${upstream.url}/v1`, ...home], installed);
  expect((await chat(relay.url, [user("Hi")], { max_tokens: 2 })).usage.completion_tokens).toBe(2);
  expect((await fetch(relay.url)).status).toBe(200);
  expect(await jsonFrom(["eval", "my-env.ts", "--policy", "gold", ...home], installed)).toMatchObject({ accuracy: 1 });
  // This renders the gold conversations, with the model's tokenizer and template.
  expect(await jsonFrom(["check", ...model, ...home], installed)).toMatchObject({ faults: [] });
});

describe.runIf(process.platform === "linux")("with a cached model, nothing outside is addressed", () => {
  async function sealed() {
    const { command, addressed } = traced(installed.command, { HF_HOME: await tinyHubHome() });
    const flags = ["--model", TINY_MODEL, "--home", scratchFolder()];
    return { flags, options: { cwd: folder, command: [...SEALED, ...command] }, addressed };
  }

  test("by serve, while it answers, learns and shows its dashboard", async () => {
    const { flags, options, addressed } = await sealed();
    const { url, child } = await startServe(flags, options);
    const client = traced([process.execPath, "--input-type=module", "-e"]);
    const script = `
      const headers = { "content-type": "application/json" };
      const post = async (path, body) =>
        (await fetch("${url}" + path, { method: "POST", headers, body: JSON.stringify(body) })).json();
      const messages = [{ role: "user", content: "Hi" }];
      const { id } = await post("/v1/chat/completions", { model: "default", messages, max_tokens: 4 });
      console.log((await post("/v1/feedback", { id, feedback: "Say hello." })).status, (await fetch("${url}")).status);`;
    const { stdout } = await turnloom([script], { cwd: folder, command: [...beside(child.pid!), ...client.command] });
    expect(stdout).toBe("trained 200\n");
    child.kill();
    await once(child, "close");

    expect(addressed().others).toEqual([]);
    // The same watch does catch a connection to another process.
    expect(client.addressed().others[0]).toContain(`htons(${new URL(url).port})`);
  });

  test("by teach", async () => {
    const { flags, options, addressed } = await sealed();
    writeFileSync(join(folder, "prompts.txt"), Array.from({ length: 8 }, (_, i) => `Question ${i}`).join("\n"));
    const lesson = ["Say e.", "--always", "--prompts", "prompts.txt", "--steps", "2", "--max-tokens", "4"];
    expect(await jsonFrom(["teach", ...lesson, ...flags], options)).toMatchObject({ version: 1 });
    expect(addressed().others).toEqual([]);
  });

  test("by train", async () => {
    const { flags, options, addressed } = await sealed();
    const how = ["--method", "sft", "--steps", "2", "--batch-size", "2", "--max-tokens", "4"];
    expect(await jsonFrom(["train", "my-env.ts", ...how, ...flags], options)).toMatchObject({
      adapter: expect.stringContaining("my-env"),
    });
    expect(addressed().others).toEqual([]);
  });
});
