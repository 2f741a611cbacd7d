// Everything that only reads what has been recorded.
import { type Context, Hono } from "hono";
import { z } from "zod";
import type { Model } from "../../gateway/model.ts";
import type { Store } from "../../store/store.ts";
import { findTrace } from "../../store/traces.ts";
import { detokenizers } from "./detokenizers.ts";
import { Count, Offset, queryOf } from "./query-of.ts";
import type { Reader } from "./reader.ts";
import { indexSlice } from "./text-index.ts";
import { branchTokens, expertsAt } from "./tokens.ts";

const Text = z.string().trim().max(500).optional();
const TracesQuery = z.object({
  ...{ q: Text, run: Text, task: Text, user: Text, tag: Text, adapter: Text },
  only: z.enum(["errors", "forks", "feedback", "rewards", "live"]).optional(),
  before: Count.optional(),
});
const TokensQuery = Offset.extend({ node: Count.optional() });
const ExpertsQuery = z.object({ node: Count, token: Count });
const GridQuery = Offset.extend({ step: Count.optional() });
const PairsQuery = Offset.extend({ by: z.enum(["final", "local"]).default("final") });
const ComparisonQuery = Offset.extend({
  baseline: z.string(),
  candidate: z.string(),
  metric: z.string().default("reward"),
  show: z.enum(["changed", "better", "worse", "all"]).default("changed"),
});

async function send(c: Context, json: Promise<string>): Promise<Response> {
  return c.body(await json, 200, { "content-type": "application/json" });
}

export function recordRoutes(store: Store, model: Model, { ask }: Reader): Hono {
  const detokenizerOf = detokenizers(model);
  return new Hono()
    .get("/traces", async (c) => {
      const query = queryOf(c, TracesQuery);
      // So that what was said a moment ago is found, and the index advances on a server that is never idle.
      if (query.q) await indexSlice(store);
      return send(c, ask("traces", query));
    })
    .get("/traces/:id", (c) => send(c, ask("trace", c.req.param("id"))))
    .get("/traces/:id/tokens", async (c) => {
      const query = queryOf(c, TokensQuery);
      return c.json(await branchTokens(store, findTrace(store, c.req.param("id")), query, detokenizerOf));
    })
    .get("/traces/:id/experts", (c) => c.json(expertsAt(store, c.req.param("id"), queryOf(c, ExpertsQuery))))
    .get("/updates", (c) => send(c, ask("updates", queryOf(c, Offset).offset)))
    .get("/updates/:id", (c) => send(c, ask("update", c.req.param("id"))))
    .get("/runs", (c) => send(c, ask("runs", queryOf(c, Offset).offset)))
    .get("/runs/:id", (c) => send(c, ask("run", c.req.param("id"))))
    .get("/runs/:id/grid", (c) => send(c, ask("grid", c.req.param("id"), queryOf(c, GridQuery))))
    .get("/runs/:id/pairs", (c) => send(c, ask("pairs", c.req.param("id"), queryOf(c, PairsQuery))))
    .get("/comparison", (c) => send(c, ask("comparison", queryOf(c, ComparisonQuery))));
}
