// What a token engine makes of a request's settings. One that it cannot honour is refused by name, never ignored.
import type { OptionalSetting } from "../engines/sampler.ts";
import { forcesCall } from "../render/renderer.ts";
import { CallError } from "../trace/errors.ts";
import type { ChatRequest, Settings } from "../trace/exchange.ts";
import type { JsonObject } from "../trace/json.ts";
import type { TokenModel } from "./model.ts";

const WIRE_NAMES: Record<OptionalSetting, string> = {
  responseFormat: "response_format",
  topLogprobs: "top_logprobs",
  frequencyPenalty: "frequency_penalty",
  presencePenalty: "presence_penalty",
  repetitionPenalty: "repetition_penalty",
  logitBias: "logit_bias",
};

function refuse(param: string, why: string): never {
  throw new CallError("invalid_request", `${param} cannot be honoured: ${why}.`, { param });
}

export function refuseUnsupported({ sampler }: TokenModel, { settings, tools }: ChatRequest): void {
  for (const [setting, param] of Object.entries(WIRE_NAMES) as [OptionalSetting, string][]) {
    // Every engine has the logprob of the token that it sampled.
    if (settings[setting] && !sampler.supports.has(setting)) refuse(param, "this engine does not support it");
  }
  if (jsonSchemaOf(settings) && tools.length > 0 && settings.toolChoice !== "none") {
    refuse("response_format", 'a schema would bar every tool call; send no tools, or a tool_choice of "none"');
  }
}

export function templateVariables(model: TokenModel, { settings, variables }: ChatRequest): JsonObject {
  const effort = settings.reasoningEffort;
  const forEffort = effort === undefined ? {} : model.renderer.variablesForEffort(effort);
  if (!forEffort) {
    const cannotReason = model.renderer.variablesForEffort("none") !== undefined;
    const advice = cannotReason ? ". Start Turnloom with --reasoning-effort none to override the agent's" : "";
    refuse("reasoning_effort", `${model.name} has no reasoning that can be set to "${effort}"${advice}`);
  }
  return { ...model.variables, ...forEffort, ...variables };
}

/** Agents ask for as many tokens as their usual model has, so the cap is lowered to the room that is left. */
export function tokenCap({ sampler }: TokenModel, promptLength: number, asked = Infinity): number {
  const room = sampler.contextLength - promptLength;
  if (room > 0) return Math.min(asked, room);
  throw new CallError(
    "context_length",
    `The prompt is too long: ${promptLength} tokens, and this model's maximum context length is ${sampler.contextLength}.`,
  );
}

/** A format is for a reply's text, so it does not bind a forced call. */
export function jsonSchemaOf({ responseFormat, toolChoice }: Settings): string | undefined {
  if (!responseFormat || forcesCall(toolChoice)) return undefined;
  return responseFormat.type === "json_schema" ? responseFormat.schema : '{"type":"object"}';
}
