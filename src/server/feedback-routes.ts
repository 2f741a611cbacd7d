import { Hono } from "hono";
import { z } from "zod";
import { type FeedbackOptions, openFeedbackQueue } from "../learn/feedback.ts";
import { SdpoSettings } from "../learn/sdpo-settings.ts";
import { type Feedback, findFeedback } from "../store/feedback.ts";
import { CallError } from "../trace/errors.ts";
import { jsonBody } from "./json-body.ts";

const MOST_FEEDBACK_CHARACTERS = 20_000;

const FeedbackBody = z.strictObject({
  id: z.string().min(1),
  feedback: z.string().trim().min(1).max(MOST_FEEDBACK_CHARACTERS),
  training: SdpoSettings.prefault({}),
});

/** Await `close` before closing the model or the store. */
export function feedbackRoutes(options: FeedbackOptions): Hono & { close(): Promise<void> } {
  const queue = openFeedbackQueue(options);
  const routes = new Hono();

  routes.post("/v1/feedback", async (c) => {
    const body = await jsonBody(c, FeedbackBody);
    const feedback = await queue.give(body.id, body.feedback, body.training);
    // No error status even where the update failed: the feedback is stored, and a client's retry would store it again.
    return c.json(summaryOf(feedback));
  });

  routes.get("/v1/feedback/:id", (c) => {
    const id = c.req.param("id");
    const feedback = findFeedback(options.store, id);
    if (!feedback) throw new CallError("not_found", `No feedback has the id "${id}".`);
    return c.json({ ...summaryOf(feedback), ...detailsOf(feedback) });
  });

  return Object.assign(routes, { close: queue.close });
}

function summaryOf(feedback: Feedback): object {
  const { id, status, call, trace, adapter } = feedback;
  const common = { id, status, trained: status === "trained", reply: call, trace };
  if (feedback.status === "trained") return { ...common, adapter, version: feedback.version };
  return feedback.status === "pending" ? common : { ...common, reason: feedback.reason };
}

function detailsOf(feedback: Feedback): object {
  const sample = "sample" in feedback ? feedback.sample : undefined;
  const steps = feedback.status === "trained" ? feedback.steps : [];
  return {
    feedback: feedback.text,
    created_at: new Date(feedback.createdAt).toISOString(),
    training: feedback.training,
    sample: sample && {
      teacher_text: sample.teacherText,
      teacher_reply: sample.teacherReply,
      token_ids: sample.tokenIds,
      tokens: sample.tokens,
      advantages: sample.advantages,
    },
    steps: steps.map(({ loss, gradNorm, meanRatio, clipped }) => {
      return { loss, grad_norm: gradNorm, mean_is_ratio: meanRatio, clip_fraction: clipped };
    }),
  };
}
