// Real episodes of an environment, through the real gateway, with given replies in place of a sampler.
import type { Sampler } from "../../engines/sampler.ts";
import type { Env } from "../../envs/env.ts";
import { LiveEpisode } from "../../envs/live-episode.ts";
import { type Played, play } from "../../envs/play.ts";
import { withScratchStore } from "../../envs/scratch-store.ts";
import { openSession, type Role } from "../../envs/session.ts";
import type { TokenModel } from "../../gateway/model.ts";
import type { Conversation, Renderer } from "../../render/renderer.ts";
import { CallError } from "../../trace/errors.ts";
import type { RenderingModel } from "../training-data/example.ts";

export interface Script {
  /** The completions of each agent that has any. Others answer with an empty turn. */
  replies: Record<string, readonly Uint32Array[]>;
  /** The date that a template prints. */
  now?: number;
  maxTurns: number;
}

export interface Stage {
  /** The agents that the model plays, as opposed to scenery and agents with a model of their own. */
  policies: string[];
  play(task: { id: string; data: string }, script: Script): Promise<Played>;
}

const TIMEOUT_SECONDS = 120;

function replaying(replies: readonly Uint32Array[] | undefined, stop: number): Sampler {
  let turn = 0;
  return {
    contextLength: Infinity,
    logprobKind: "raw",
    supports: new Set([
      "responseFormat",
      "topLogprobs",
      "frequencyPenalty",
      "presencePenalty",
      "repetitionPenalty",
      "logitBias",
    ]),
    async *sample() {
      const tokens = replies ? replies[turn++] : Uint32Array.of(stop);
      if (!tokens) throw new CallError("stopped", "There are no more replies to replay.");
      yield { type: "tokens", tokens, logprobs: new Float32Array(tokens.length) };
      yield { type: "end", finishReason: "stop" };
    },
    close: async () => {},
  };
}

function dated(renderer: Renderer, now: number): Renderer {
  const then = (conversation: Conversation): Conversation => ({ ...conversation, now });
  return {
    tokenizer: renderer.tokenizer,
    stopTokens: renderer.stopTokens,
    encodeText: (text) => renderer.encodeText(text),
    variablesForEffort: (effort) => renderer.variablesForEffort(effort),
    render: (conversation) => renderer.render(then(conversation)),
    bridge: (conversation, after) => renderer.bridge(then(conversation), after),
    completion: (...given) => renderer.completion(...given),
    parser: (...given) => renderer.parser(...given),
  };
}

/** Nothing is scored, no model is opened, and the episodes go to a store that is removed afterwards. */
export function onStage<Result>(
  env: Env,
  model: RenderingModel,
  use: (stage: Stage) => Promise<Result>,
): Promise<Result> {
  const own = env.agents ?? {};
  const agents = Object.entries(own).map(([name, { trained, settings, variables, bridge }]) => [
    name,
    { trained, settings, variables, bridge },
  ]);
  const stop = model.renderer.stopTokens[0]!;
  const silent: TokenModel = { ...model, kind: "tokens", sampler: replaying(undefined, stop), close: async () => {} };
  return withScratchStore(async (store) => {
    const options = { model: silent, timeout: TIMEOUT_SECONDS };
    const session = await openSession({ ...env, agents: Object.fromEntries(agents) }, store, options, true);

    function cast(name: string, role: Role, { replies, now }: Script): Role {
      const speaker = role.weights!.model as TokenModel;
      const renderer = now === undefined ? speaker.renderer : dated(speaker.renderer, now);
      const sampler = replaying(replies[name], stop);
      return { ...role, weights: { ...role.weights!, model: { ...speaker, renderer, sampler } } };
    }

    async function playTask({ id, data }: { id: string; data: string }, script: Script): Promise<Played> {
      const roles = new Map([...session.roles].map(([name, role]) => [name, cast(name, role, script)]));
      const limits = { ...env.limits, maxTurns: Math.min(script.maxTurns, env.limits?.maxTurns ?? Infinity) };
      const staged = { ...session, roles, env: { ...session.env, limits } };
      const episode = new LiveEpisode(staged, { run: "check", taskId: id, task: JSON.parse(data), rollout: 0 });
      return (await play(staged, episode, 0))!;
    }

    const hasOwnModel = (name: string): boolean =>
      Boolean(own[name]?.model ?? own[name]?.engine ?? own[name]?.template);
    const policies = [...session.roles].filter(([name, { trained }]) => trained && !hasOwnModel(name));
    return use({ policies: policies.map(([name]) => name), play: playTask }).finally(() => session.close());
  });
}
