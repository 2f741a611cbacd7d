// Ways in which one key's text could reach another key, other than by asking for it.
import { expect, onTestFinished, test } from "vitest";
import type { Model } from "../../src/gateway/model.ts";
import { type ServeOptions, serveModel } from "../../src/server/serve.ts";
import { forgetUser } from "../../src/store/forget.ts";
import { createKey } from "../../src/store/keys.ts";
import { digestOfReply } from "../../src/store/reply-texts.ts";
import { loadTrace, traceWriter } from "../../src/store/traces.ts";
import { scratchStore, scriptedModel } from "../support/gateway.ts";

function homeWithKeys() {
  const store = scratchStore();
  const keys = {
    ada: createKey(store, { name: "ada", scopes: ["chat", "feedback"] }).key,
    bob: createKey(store, { name: "bob", scopes: ["chat", "feedback"] }).key,
    root: createKey(store, { name: "root", scopes: ["admin"] }).key,
  };
  async function serve(model?: Model, options: ServeOptions = {}) {
    const { url, close } = await serveModel(store, model ?? (await scriptedModel(["OK."])), options);
    onTestFinished(close);
    function holder(key: string) {
      async function send(path: string, body?: object) {
        const init = body && { method: "POST", body: JSON.stringify(body) };
        const response = await fetch(url + path, { ...init, headers: { "x-api-key": key } });
        return { code: response.status, ...(await response.json()) };
      }
      const say = (content: string, trace?: string, more = {}) =>
        send(`${trace ? `/t/${trace}` : ""}/v1/chat/completions`, {
          model: "any",
          messages: [{ role: "user", content }],
          ...more,
        });
      return { send, say };
    }
    return { ada: holder(keys.ada), bob: holder(keys.bob), root: holder(keys.root) };
  }
  const textsIn = (id: string) => loadTrace(store, id)!.nodes.map(({ message }) => message.content);
  return { store, serve, textsIn };
}

test.each([
  ["feedback by text", () => "/v1/feedback", { prompt: "Hi", response: "OK.", feedback: "No." }],
  ["closing", (reply: string) => `/v1/traces/${reply}/close`, {}],
])("a trace that is named after another's reply is not taken for theirs in %s", async (_, pathFor, body) => {
  const { ada, bob } = await homeWithKeys().serve();
  const { id: name } = await ada.say("A secret", "hers");
  const { id } = await bob.say("Hi", name);
  expect(await bob.send(pathFor(id), body)).toMatchObject({ code: 200, trace: name });
});

test("feedback by text finds a key's reply behind any number of others' that say the same", async () => {
  const { store, serve } = homeWithKeys();
  const { ada } = await serve();
  const { id } = await ada.say("Hi");
  await store.commit(() => {
    const writer = traceWriter(store, { id: "his", startedAt: 0, keyName: "bob" });
    const call = { node: 0, model: "m", settings: {}, startedAt: 0, endedAt: 0 };
    for (let at = 0; at < 1000; at++) writer.addCall(at, { ...call, id: `c${at}` }, { said: digestOfReply("OK.") });
  });
  expect(await ada.send("/v1/feedback", { prompt: "Hi", response: "OK.", thumb: "up" })).toMatchObject({ reply: id });
});

test("a turn is not added to a trace that another key began on another server meanwhile", async () => {
  const { serve, textsIn } = homeWithKeys();
  const other = await serve();
  const { ada } = await serve(await scriptedModel(() => other.bob.say("Hi", "main").then(() => "Noted.")));
  expect((await ada.say("A secret", "main")).code).toBe(409);
  expect(textsIn("main")).toEqual(["Hi", "OK."]);
});

test("a forgotten trace does not come back from memory when another server uses its name again", async () => {
  const { store, serve, textsIn } = homeWithKeys();
  const [one, two] = [await serve(), await serve()];
  await one.ada.say("A secret", "main", { user: "ann" });
  forgetUser(store, "ann");
  await two.bob.say("Hi", "main");
  await one.bob.say("A secret", "main");
  expect(textsIn("main")).toEqual(["Hi", "OK.", "A secret", "OK."]);
});

test("a running call adds nothing to a new trace that has the name of its forgotten one", async () => {
  const { store, serve, textsIn } = homeWithKeys();
  const other = await serve();
  const { ada } = await serve(
    await scriptedModel(async (prompt) => {
      if (prompt.includes("secret") && forgetUser(store, "ann")) await other.ada.say("New", "main", { user: "bo" });
      return "OK.";
    }),
  );
  await ada.say("Hi", "main", { user: "ann" });
  expect((await ada.say("A secret", "main", { user: "ann" })).code).toBe(409);
  expect(textsIn("main")).toEqual(["New", "OK."]);
});

test("what a hook kept from a caller is not theirs to read back", async () => {
  const { store, serve } = homeWithKeys();
  const reply = ({ message }) => (/\d{16}/.test(message.content) ? { ...message, content: "[withheld]" } : undefined);
  const { ada, root } = await serve(await scriptedModel(["4111111111111111", "OK."]), { hooks: { reply } });
  const [{ id }, plain] = [await ada.say("The card?"), await ada.say("Hi")];
  expect((await ada.send(`/v1/traces/${id}`)).code).toBe(403);
  expect((await ada.send(`/v1/traces/${id}/samples`)).code).toBe(403);
  expect((await ada.send(`/v1/traces/${plain.id}`)).code).toBe(200);

  const given = await ada.send("/v1/feedback", { id, feedback: "No." });
  const sample = { teacherText: "4111111111111111", tokenIds: [], tokens: [], advantages: [] };
  store.sql("UPDATE feedback SET sample = ? WHERE id = ?").run(JSON.stringify(sample), given.id);
  expect(JSON.stringify(await ada.send(`/v1/feedback/${given.id}`))).not.toContain("41111111");
  expect(await ada.send(`/v1/traces/${id}/close`, {})).toMatchObject({ code: 200, samples: [] });
  for (const path of [`/v1/traces/${id}`, `/v1/feedback/${given.id}`]) {
    expect(JSON.stringify(await root.send(path))).toContain("4111111111111111");
  }
});
