// Each archive is a home folder as one release wrote it. scripts/write-store-fixture.ts makes them.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { extract } from "tar";
import { expect, onTestFinished, test, vi } from "vitest";
import { audit } from "../../src/datasets/audit/audit.ts";
import { summarize } from "../../src/envs/summary.ts";
import { hitsOf } from "../../src/server/dashboard/queries/search.ts";
import { findFeedback, findSample } from "../../src/store/feedback.ts";
import { listVersions } from "../../src/store/history.ts";
import { MIGRATIONS } from "../../src/store/schema.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { findCall } from "../../src/store/traces.ts";
import { findTraining, listSteps } from "../../src/store/trainings.ts";
import { pathTo, rewardOf, tokensOf } from "../../src/trace/graph.ts";
import { chat, send, user } from "../gateway/chat.ts";
import { scratchStore } from "../support/gateway.ts";
import { learningServer } from "../support/learning-server.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listTraces } from "../support/traces.ts";
import { tinyTrainableModel } from "../support/trainable-model.ts";

const ARCHIVES = fileURLToPath(new URL("../fixtures/stores", import.meta.url));
const tiny = await tinyTrainableModel();

function schemaOf(store: Store) {
  const rows = store.sql("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name").all();
  return rows.map(({ sql }) => sql.replace(/--.*/g, "").replace(/\s+/g, " "));
}

test("this release's schema has an archive", () => {
  expect(readdirSync(ARCHIVES)).toContain(`schema-${MIGRATIONS.length}.tar.gz`);
});

test.each(readdirSync(ARCHIVES))("%s opens whole, serves its adapter, and goes on learning", async (archive) => {
  const folder = scratchFolder();
  await extract({ file: join(ARCHIVES, archive), cwd: folder });
  const { key, traces, calls, feedback, run, training } = JSON.parse(
    readFileSync(join(folder, "expected.json"), "utf8"),
  );
  const store = openStore(join(folder, "home"));
  onTestFinished(() => store.close());
  expect(schemaOf(store), "A change to a table needs a migration").toEqual(schemaOf(scratchStore()));

  expect(listTraces(store)).toHaveLength(traces);
  expect(await audit({ home: store, model: tiny })).toMatchObject({ faults: [] });
  for (const { id, request, message, logprobs, usage } of Object.values(calls)) {
    const { trace, call } = findCall(store, id);
    const path = pathTo(trace, call.node);
    expect(path.map((node) => node.message.content)).toEqual(
      [...request.messages, message].map(({ content }) => content),
    );
    expect(tokensOf(path)).toHaveLength(usage.total_tokens);
    // A caller is shown no logprob for the stop token.
    expect([...path.at(-1)!.logprobs].slice(0, logprobs.length)).toEqual(logprobs.map(({ logprob }) => logprob));
  }
  expect(rewardOf(findCall(store, calls.second.id).trace.info)).toBe(0.5);
  expect([...hitsOf(store, "heddle", Number.MAX_SAFE_INTEGER)]).toHaveLength(1);
  expect(findFeedback(store, feedback.trained)).toMatchObject({ call: calls.first.id, text: "Say hello.", version: 1 });
  expect(findSample(store, feedback.trained)!.teacherText).toContain("Say hello.");
  expect(findFeedback(store, feedback.pending)).toMatchObject({ status: "pending" });
  expect(summarize(store, run)).toMatchObject({ episodes: 4, reward: 0.5 });
  expect(listSteps(store, training)).toHaveLength(1);
  expect(listVersions(store, findTraining(store, training)!.adapter)).toMatchObject([{ origin: { training } }]);

  const { url } = await learningServer(tiny, {}, store);
  const init = { headers: { authorization: `Bearer ${key}` } };
  const { request, logprobs } = calls.byAdapter;
  const under = async (model: string) => (await chat(url, [], { ...request, model }, init)).logprobs.content;
  const asBefore = logprobs.map(({ logprob }) => ({ logprob: expect.closeTo(logprob, 4) }));
  expect(await under("bot@1")).toMatchObject(asBefore);
  expect(await under("tiny")).not.toMatchObject(asBefore);
  expect((await send(url, request)).status).toBe(401);

  const history = [...calls.second.request.messages, calls.second.message, user("More?")];
  const next = await chat(url, [], { ...calls.second.request, messages: history }, init);
  expect(findCall(store, next.id).trace).toMatchObject({ calls: { length: 3 }, nodes: { length: 7 } });
  await vi.waitFor(() => expect(findFeedback(store, feedback.pending)).toMatchObject({ version: 2 }), 30_000);
});
