import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { findFeedback } from "../../src/store/feedback.ts";
import { listVersions } from "../../src/store/history.ts";
import { findCall } from "../../src/store/traces.ts";
import { post } from "../support/gateway.ts";
import { learningServer, QUICK } from "../support/learning-server.ts";
import { scratchFolder } from "../support/scratch.ts";
import { tinyTrainableModel, writeTrainableModel } from "../support/trainable-model.ts";

const tiny = await tinyTrainableModel();

test.each([
  "before training",
  "while the teacher scores",
  "after a step",
  "while saving",
  "in the gate",
  "with the folder in place and the commit not made",
  "after the commit",
])("SIGKILL %s leaves a working version, and the feedback is applied exactly once", async (point) => {
  const folder = await writeTrainableModel(scratchFolder());
  const model = { ...tiny, name: folder };
  const first = await learningServer(model, { training: QUICK });
  const { store } = first;
  await first.give(await first.chat());
  const body = { id: await first.chat(), feedback: "Shorter.", training: QUICK };
  const headers = { "Idempotency-Key": "mine" };

  const script = fileURLToPath(new URL("../support/dying-server.ts", import.meta.url));
  const args = ["--import", "./scripts/run-typescript.mjs", script, folder, store.home, point];
  const child = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const url = String((await once(child.stdout, "data"))[0]).trim();
  const { id } = await (await post(`${url}/v1/feedback`, { ...body, wait: false }, { headers })).json();
  child.stdin.write("\n");
  expect((await once(child, "exit"))[1]).toBe("SIGKILL");

  const committed = point === "after the commit";
  expect(findFeedback(store, id)?.status).toBe(committed ? "trained" : "pending");
  expect(findCall(store, await first.chat()).call.version?.number).toBe(committed ? 2 : 1);

  const next = await learningServer(model, {}, store);
  await vi.waitUntil(() => findFeedback(store, id)?.status === "trained", { timeout: 60_000 });
  expect(await (await next.send(body, headers)).json()).toMatchObject({ id, version: 2 });
  expect(listVersions(store, "default").map(({ origin }) => origin)).toMatchObject([{ feedback: [id] }, {}]);
  expect(findCall(store, await next.chat()).call.version?.number).toBe(2);
});
