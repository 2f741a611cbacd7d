// Which scope each route needs. A route that is not listed here needs `admin`.
import { TRACE_PREFIX } from "../../gateway/routes.ts";
import type { Scope } from "../../trace/permit.ts";

/** Any one of a route's scopes will do. */
const ROUTE_SCOPES: Record<string, readonly Scope[]> = {
  "POST /v1/chat/completions": ["chat"],
  "POST /v1/responses": ["chat"],
  "POST /v1/messages": ["chat"],
  "POST /v1/messages/count_tokens": ["chat"],
  "POST /v1/completions": ["chat"],
  "POST /v1/score": ["chat"],
  "GET /v1/models": ["chat"],

  "POST /v1/feedback": ["feedback"],
  "GET /v1/feedback/:id": ["feedback"],
  "POST /v1/rewards": ["feedback"],
  "POST /v1/traces/:id/close": ["feedback"],

  "GET /v1/traces/:id": ["chat", "feedback"],
  "GET /v1/traces/:id/samples": ["chat", "feedback"],
  "GET /v1/lora": ["chat", "feedback"],
  "GET /v1/health": ["chat", "feedback", "metrics"],

  "GET /metrics": ["metrics"],
};

/** `pattern` is the route as it was declared, so no spelling of a request's path can choose another's scopes. */
export function scopesOf(method: string, pattern: string): readonly Scope[] {
  return ROUTE_SCOPES[`${method} ${pattern.replace(TRACE_PREFIX, "")}`] ?? ["admin"];
}
