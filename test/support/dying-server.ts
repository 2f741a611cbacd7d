// A server that kills itself at one point of an update: node THIS MODEL HOME POINT. It prints its address.
import { watch } from "node:fs";
import type { Draft } from "../../src/engines/learner.ts";
import { openModel } from "../../src/gateway/model.ts";
import type { TrainableModel } from "../../src/learn/sequences.ts";
import { serveModel } from "../../src/server/serve.ts";
import { pendingFeedback } from "../../src/store/feedback.ts";
import { openStore, type Store } from "../../src/store/store.ts";

const [folder, home, point] = process.argv.slice(2);
const model = (await openModel({ model: folder })) as TrainableModel;
const store = openStore(home);

function reach(here: string) {
  if (here === point) process.kill(process.pid, "SIGKILL");
}

/** The update waits for a line on standard input, so that its feedback is acknowledged first. */
const acknowledged = new Promise((resolve) => process.stdin.once("data", resolve));

const learner: TrainableModel["learner"] = {
  ...model.learner,
  async score(queries, options) {
    reach(options?.version?.number === 0 ? "in the gate" : "while the teacher scores");
    return model.learner.score(queries, options);
  },
  async open(from) {
    await acknowledged;
    reach("before training");
    const draft = await model.learner.open(from);
    return {
      ...draft,
      step: (settings) => draft.step(settings).finally(() => reach("after a step")),
      async save(to) {
        const watcher = watch(`${home}/adapters`, () => reach("while saving"));
        await draft.save(to);
        watcher.close();
      },
    } satisfies Draft;
  },
};

const watched: Store = {
  ...store,
  commitDurably(write) {
    const before = pendingFeedback(store).length;
    const settles = () => pendingFeedback(store).length < before;
    const result = store.commitDurably(() => {
      const written = write();
      if (settles()) reach("with the folder in place and the commit not made");
      return written;
    });
    if (settles()) reach("after the commit");
    return result;
  },
};

console.log((await serveModel(watched, { ...model, learner })).url);
