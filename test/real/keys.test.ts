import { expect, test } from "vitest";
import { startServe, turnloom } from "../support/cli.ts";
import { startFakeProvider } from "../support/fake-provider.ts";
import { post } from "../support/gateway.ts";
import { scratchFolder } from "../support/scratch.ts";

const HI = { model: "any", messages: [{ role: "user", content: "Hi" }] };

test("keys from the command line rule a running server, and `run` gets one that reaches only its own trace", async () => {
  const cwd = scratchFolder();
  const provider = await startFakeProvider(["OK."]);
  const relay = ["--engine", "openai", "--url", provider.url];
  const key = (await turnloom(["keys", "create", "bot"], { cwd })).stdout.trim();
  const { url } = await startServe(relay, { cwd });
  const chat = () => post(`${url}/t/bots/v1/chat/completions`, HI, { headers: { authorization: `Bearer ${key}` } });
  expect((await chat()).status).toBe(200);
  expect(JSON.stringify(provider.requests)).not.toContain(key);
  await turnloom(["keys", "revoke", "bot"], { cwd });
  expect((await chat()).status).toBe(401);

  const agent = `
    const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key, TURNLOOM_TRACE: own } = process.env;
    const status = async (path, init) => (await fetch(url + path, { headers: { "x-api-key": key }, ...init })).status;
    const post = { method: "POST", body: ${JSON.stringify(JSON.stringify(HI))} };
    console.log(await status("/chat/completions", post), await status("/traces/" + own), await status("/traces/bots"),
      await status("/models", { headers: {} }));`;
  const { stdout } = await turnloom(["run", ...relay, "--", process.execPath, "--input-type=module", "-e", agent], {
    cwd,
  });
  expect(stdout.trim()).toBe("200 200 404 401");
});
