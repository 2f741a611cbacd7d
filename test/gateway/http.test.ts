import { expect, test } from "vitest";
import { scriptedModel, startGateway } from "../support/gateway.ts";

test("a body sent in chunks is read as any other, up to the limit", async () => {
  const { url } = await startGateway(await scriptedModel(["Hello."]));
  const chunked = (body: string) =>
    fetch(`${url}/v1/chat/completions`, {
      method: "POST",
      body: new Blob([body]).stream(),
      duplex: "half",
    } as RequestInit);
  const reply = await chunked(JSON.stringify({ model: "any", messages: [{ role: "user", content: "Hi" }] }));
  expect((await reply.json()).choices[0].message.content).toBe("Hello.");
  expect((await chunked(" ".repeat(64 * 2 ** 20 + 1))).status).toBe(413);
});
