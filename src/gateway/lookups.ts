// Requests that sample nothing, and so leave no record.
import type { Desk } from "./desk.ts";
import type { Model } from "./model.ts";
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
export async function countTokens(model: Model, { dialect, wire, header }: Caller): Promise<string> {
  const { request } = wire;
  if (model.kind === "tokens") {
    const variables = templateVariables(model, request);
    const { tokens } = await model.renderer.render({ ...request, variables, now: Date.now() });
    return JSON.stringify({ input_tokens: tokens.length });
  }
  const body = dialect.patchRequest(wire, { ...request, model: model.name ?? request.model });
  return model.relay.forward("POST", "/messages/count_tokens", body, header);
}
