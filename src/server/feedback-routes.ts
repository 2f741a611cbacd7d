import { type Context, Hono } from "hono";
import { permitOf } from "../gateway/http.ts";
import type { Submission } from "../learn/feedback/accept.ts";
import type { FeedbackQueue } from "../learn/feedback/queue.ts";
import { findAdapter, parseReference } from "../store/adapters.ts";
import { type Feedback, findFeedback } from "../store/feedback.ts";
import { checkAdapterReach, tiedName } from "../store/reach.ts";
import { CallError } from "../trace/errors.ts";
import { reaches } from "../trace/permit.ts";
import { answerWithDetail, UNPROCESSABLE } from "./claas/errors.ts";
import { batchResultOf, detailsOf, resultOf } from "./feedback-answers.ts";
import { BatchBody, itemsOf, refuseMixedBatch, SingleBody } from "./feedback-wire.ts";
import { checked, jsonOf } from "./json-body.ts";
import type { Service } from "./service.ts";

const MOST_KEY_CHARACTERS = 255;

/** Feedback that has been stored never gets an error status, even where its update failed: a client would retry it. */
export function feedbackRoutes({ store, model, servedAdapter }: Service, queue: FeedbackQueue): Hono {
  const routes = new Hono().onError(answerWithDetail);

  function adapterNamed(c: Context, id: string): string {
    checkAdapterReach(store, permitOf(c), id);
    const name = findAdapter(store, id, model.name)?.name ?? tiedName(permitOf(c), id);
    if (name !== undefined || id === parseReference(servedAdapter).name) return name ?? id;
    throw new CallError("not_found", `There is no adapter "${id}". POST /v1/lora/init makes one.`);
  }

  function submit(c: Context, submission: Submission, wait: boolean): Promise<Feedback[]> | Feedback[] {
    const idempotencyKey = c.req.header("idempotency-key") || undefined;
    if (idempotencyKey && idempotencyKey.length > MOST_KEY_CHARACTERS) {
      throw new CallError("invalid_request", `An Idempotency-Key has up to ${MOST_KEY_CHARACTERS} characters.`);
    }
    const feedback = queue.submit({ ...submission, idempotencyKey, permit: permitOf(c) });
    // A caller that has left must not count against the server's limit on requests until its turn comes.
    return wait ? queue.outcomeOf(feedback, c.req.raw.signal) : feedback;
  }

  async function giveOne(c: Context, json: unknown): Promise<Response> {
    const { adapter, user, training, wait, ...item } = checked(json, SingleBody);
    const submission = {
      items: itemsOf(item),
      adapter: adapter === undefined ? undefined : adapterNamed(c, adapter),
      user,
      training,
    };
    const [feedback] = await submit(c, submission, wait);
    return c.json(resultOf(store, feedback!), feedback!.status === "pending" ? 202 : 200);
  }

  async function giveBatch(c: Context, json: unknown): Promise<Response> {
    const startedAt = Date.now();
    const body = checked(json, BatchBody, UNPROCESSABLE);
    refuseMixedBatch(body);
    const { lora_id, training } = body.requests[0]!;
    const submission = {
      items: body.requests.flatMap(itemsOf),
      adapter: adapterNamed(c, lora_id),
      user: body.user,
      training,
    };
    const items = await submit(c, submission, body.wait);
    const result = batchResultOf(store, permitOf(c), lora_id, items, Date.now() - startedAt);
    return c.json(result, result.status === "pending" ? 202 : 200);
  }

  routes.post("/v1/feedback", async (c) => {
    const json = await jsonOf(c);
    const fields = Object.keys(json ?? {});
    const isSingle = !fields.includes("requests") && fields.some((field) => field in SingleBody.shape);
    return isSingle ? giveOne(c, json) : giveBatch(c, json);
  });

  routes.get("/v1/feedback/:id", (c) => {
    const id = c.req.param("id");
    const feedback = findFeedback(store, id);
    if (!feedback || !reaches(permitOf(c), feedback))
      throw new CallError("not_found", `No feedback has the id "${id}".`);
    return c.json(detailsOf(store, permitOf(c), feedback));
  });

  return routes;
}
