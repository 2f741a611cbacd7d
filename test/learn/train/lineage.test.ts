import { expect, test } from "vitest";
import { describeHistories, historiesOf } from "../../../src/cli/adapter-history.ts";
import { createGateway } from "../../../src/gateway/gateway.ts";
import { forgetUser } from "../../../src/store/forget.ts";
import { rollBack } from "../../../src/store/history.ts";
import { tinyTrainableModel } from "../../support/trainable-model.ts";
import { harness, letters } from "./harness.ts";

const tiny = await tinyTrainableModel();
const brief = { method: "sft", steps: 1 } as const;

test("a version is listed with the weights that it began from, and a rollback goes to the one that it replaced", async () => {
  const { train, store } = harness(tiny);
  await train(letters(), { ...brief, adapter: "other" });
  for (const from of [undefined, undefined, "mine@1", "other"])
    await train(letters(), { ...brief, adapter: "mine", from });
  const listed = describeHistories(historiesOf(store, "mine"), true).match(/\d +from \S+/g);
  expect(listed).toEqual(["4  from other@1", "3  from 1", "2  from 0", "1  from 0"]);
  expect([rollBack(store, "mine").serving, rollBack(store, "mine").serving]).toEqual([3, 2]);
});

test("forgetting a user names what was trained on their traffic, what was trained from that, and nothing else", async () => {
  const { train, store } = harness(tiny);
  for (const owner of ["ann", "bo"]) {
    const rollout = createGateway({ store }).openRollout({ info: { owner, tags: [owner] } });
    await rollout.record([
      { role: "user", content: `I am ${owner}` },
      { role: "assistant", content: "ok" },
    ]);
    await rollout.close();
  }
  await train("traffic", { ...brief, adapter: "both", tag: "bo" });
  await train("traffic", { ...brief, adapter: "both" });
  await train(letters(), { ...brief, adapter: "heir", from: "both@2" });
  await train(letters(), { ...brief, adapter: "clean", from: "both@1" });
  const stopped = await train("traffic", { ...brief, adapter: "never", signal: AbortSignal.abort() });
  expect(forgetUser(store, "ann")).toMatchObject({
    learnt: [
      { adapter: "both", version: 2 },
      { adapter: "heir", version: 1 },
    ],
    unfinished: [stopped.training],
  });
});
