import { expect, test } from "vitest";
import { accept } from "../../src/learn/feedback/accept.ts";
import { FeedbackSettings } from "../../src/learn/feedback/settings.ts";
import type { Store } from "../../src/store/store.ts";
import { deleteTrace } from "../../src/store/traces.ts";
import { scriptedModel } from "../support/gateway.ts";
import { learningServer } from "../support/learning-server.ts";

async function fiveAlike() {
  const model = await scriptedModel(() => "OK.");
  const { chat, store } = await learningServer(model);
  const ids: string[] = [];
  for (const content of "abcde") ids.push(await chat({ messages: [{ role: "user", content }] }));
  const items = [{ reply: { prompt: "b", response: "OK." }, signal: { kind: "remark", text: "More." } as const }];
  const give = (changes: Partial<Store>) =>
    accept({ store: { ...store, ...changes }, model, learn: false }, { items }, FeedbackSettings.parse({}));
  return { store, ids, give };
}

test("a reply is found by its text before the store is locked, and only its own trace is loaded", async () => {
  const { store, ids, give } = await fiveAlike();
  const asked: string[] = [];
  const [feedback] = give({
    sql: (text) => {
      asked.push(text);
      return store.sql(text);
    },
    commitDurably: (write) => {
      asked.push("LOCK");
      return store.commitDurably(write);
    },
  });
  expect(feedback!.call).toBe(ids[1]);
  expect(asked.slice(asked.indexOf("LOCK")).filter((text) => text.includes("nodes"))).toEqual([]);
  expect(asked.filter((text) => /FROM nodes.*ORDER BY/s.test(text))).toHaveLength(1);
});

test("feedback on a trace that is deleted between the search and the lock is not stored", async () => {
  const { store, give } = await fiveAlike();
  const { trace } = give({})[0]!;
  const commitDurably: Store["commitDurably"] = (write) => {
    store.commitDurably(() => deleteTrace(store, trace));
    return store.commitDurably(write);
  };
  expect(() => give({ commitDurably })).toThrow(/has been deleted/);
});
