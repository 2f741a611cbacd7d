// The dashboard's pages, and the JSON API under /api that they read. docs/dashboard.md describes both.
import { Hono } from "hono";
import { z } from "zod";
import type { Model } from "../../gateway/model.ts";
import { modelNames } from "../../gateway/target.ts";
import { canTrain } from "../../learn/sequences.ts";
import { type Adapter, DEFAULT_ADAPTER, faultInAdapterName, listAdapters } from "../../store/adapters.ts";
import type { Store } from "../../store/store.ts";
import { findTrial } from "../../store/trials.ts";
import { CallError } from "../../trace/errors.ts";
import { jsonBody } from "../json-body.ts";
import { adapterRoutes } from "./adapter-routes.ts";
import { type Lesson, type Lessons, openLessons, type Teaching } from "./lessons.ts";
import { pageRoutes } from "./pages.ts";
import { openReader } from "./reader.ts";
import { recordRoutes } from "./record-routes.ts";
import { indexWhileIdle } from "./text-index.ts";

const TeachBody = z.strictObject({
  sentence: z.string().trim().min(1).max(1000),
  adapter: z.string().default(DEFAULT_ADAPTER),
});

export interface DashboardOptions extends Teaching {
  store: Store;
  model: Model;
  learn: boolean;
  /** `NAME` or `NAME@VERSION`: answers requests that name neither an adapter nor the base model. */
  adapter?: string;
}

export interface ServerState {
  /** The base model. Null for a relay that passes on each request's own. */
  model: string | null;
  /** What a request's `model` can name, with the one that is served first. */
  models: string[];
  /** Whether feedback changes weights. */
  learns: boolean;
  adapters: Adapter[];
  lesson?: Lesson;
}

export interface Dashboard {
  api: Hono;
  /** The application itself, which holds nothing private and asks for a key where the API needs one. */
  pages: Hono;
  /** Call it before closing the feedback queue, which waits for a lesson, and await it before closing the store. */
  close(): Promise<void>;
}

export function openDashboard(options: DashboardOptions): Dashboard {
  const { store, model, learn, adapter } = options;
  const reader = openReader(store.home);
  const lessons = learn && canTrain(model) ? openLessons(store, model, options) : undefined;
  const closing = new AbortController();
  const indexing = indexWhileIdle(store, closing.signal);

  function requireLessons(): Lessons {
    if (lessons) return lessons;
    throw new CallError("conflict", "This server does not learn: it has --no-learn, or an engine that cannot train.");
  }

  const api = new Hono()
    .get("/state", (c) =>
      c.json({
        model: model.name ?? null,
        models: modelNames(store, model, adapter),
        learns: lessons !== undefined,
        adapters: listAdapters(store),
        lesson: lessons?.latest(),
      } satisfies ServerState),
    )
    .post("/teach", async (c) => {
      const body = await jsonBody(c, TeachBody);
      const fault = faultInAdapterName(body.adapter);
      if (fault) throw new CallError("invalid_request", fault, { param: "adapter" });
      return c.json(requireLessons().start(body.sentence, body.adapter), 202);
    })
    .post("/teach/stop", (c) => {
      requireLessons().stop();
      return c.json({}, 202);
    })
    .get("/lessons/:id", (c) => {
      const trial = findTrial(store, c.req.param("id"));
      if (trial?.kind !== "lesson") throw new CallError("not_found", `There is no lesson "${c.req.param("id")}".`);
      return c.json(trial);
    })
    .route("/adapters", adapterRoutes(store))
    .route("/", recordRoutes(store, model, reader));

  async function close(): Promise<void> {
    lessons?.stop();
    closing.abort();
    await Promise.all([indexing, reader.close()]);
  }
  return { api: new Hono().route("/api", api), pages: pageRoutes(reader.wake), close };
}
