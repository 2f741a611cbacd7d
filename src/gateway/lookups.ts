// Requests that sample nothing, and so leave no record.
import type { ChatRequest } from "../trace/exchange.ts";
import { newTrace } from "../trace/graph.ts";
import { newId } from "../trace/ids.ts";
import type { Desk } from "./desk.ts";
import { enforce, ruleOnRequest } from "./hooks.ts";
import { relayCount } from "./relay-source.ts";
import { type Hooks, withOverrides } from "./rules.ts";
import type { Caller } from "./source.ts";
import { templateVariables } from "./token-settings.ts";

/** One body that OpenAI's and Anthropic's SDKs both read. */
export async function listModels({ model, modelNames }: Desk): Promise<string> {
  const names = modelNames();
  if (model.kind === "relay" && names.length === 0) return model.relay.forward("GET", "/models");
  const data = names.map((id) => ({
    id,
    object: "model",
    created: 0,
    owned_by: "turnloom",
    type: "model",
    display_name: id,
    created_at: new Date(0).toISOString(),
    ...(model.kind === "tokens" && { max_model_len: model.sampler.contextLength }),
  }));
  return JSON.stringify({ object: "list", data, has_more: false, first_id: names[0], last_id: names.at(-1) });
}

/** Counts a full render. A bridged prompt may differ from it by what the template would have erased. */
export async function countTokens({ model, rules }: Desk, caller: Caller): Promise<string> {
  const request = await screened(withOverrides(caller.wire.request, rules.overrides), rules.hooks);
  if (model.kind === "relay") {
    // A provider refuses sampling settings here, so it gets none of ours.
    const { settings } = caller.wire.request;
    return relayCount(model.relay, caller, { ...request, settings, model: model.name ?? request.model });
  }
  const variables = templateVariables(model, request);
  const { tokens } = await model.renderer.render({ ...request, variables, now: Date.now() });
  return JSON.stringify({ input_tokens: tokens.length });
}

/** What a hook keeps from a provider must not reach it this way either. */
async function screened(request: ChatRequest, hooks: Hooks | undefined): Promise<ChatRequest> {
  if (!hooks?.request) return request;
  const ruling = await ruleOnRequest(hooks, request, newTrace({ id: newId(), startedAt: Date.now() }));
  enforce(ruling);
  return ruling.rewritten ?? request;
}
