// The rest of CLaaS's API, beside chat and feedback.
import { Hono } from "hono";
import type { FeedbackQueue } from "../../learn/feedback/queue.ts";
import type { Service } from "../service.ts";
import { answerWithDetail } from "./errors.ts";
import { loraRoutes } from "./lora-routes.ts";
import { pageRoutes } from "./pages.ts";
import { textRoutes } from "./text-routes.ts";

export function claasRoutes(service: Service, queue: FeedbackQueue): Hono {
  return new Hono()
    .onError(answerWithDetail)
    .get("/v1/health", (c) => {
      const { pending, trouble } = queue.state();
      const worker = { status: trouble === undefined ? "healthy" : "unhealthy", error: trouble ?? null };
      return c.json({ status: trouble === undefined ? "healthy" : "degraded", worker, pending });
    })
    .route("/", loraRoutes(service))
    .route("/", textRoutes(service))
    .route("/", pageRoutes(service.store));
}
