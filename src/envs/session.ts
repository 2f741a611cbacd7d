// What all the episodes of a run share.
import { createGateway, type Gateway } from "../gateway/gateway.ts";
import type { Store } from "../store/store.ts";
import { UsageError } from "../trace/errors.ts";
import type { Settings } from "../trace/exchange.ts";
import type { Version } from "../trace/trace.ts";
import { overlay } from "./checks.ts";
import type { AgentOptions, Env } from "./env.ts";
import type { ToolHost } from "./mcp.ts";
import { type RunModel, runModels, type Weights } from "./models.ts";

export const MAIN_AGENT = "main";

export interface Role {
  /** Absent where gold turns take the model's place. */
  weights: Weights | undefined;
  settings: Settings;
  trained: boolean;
  /** True if it is trained and names no model or adapter of its own, so that the run's weights are its weights. */
  policy: boolean;
}

export interface SessionOptions extends RunModel {
  /** `gold` plays the environment's ideal turns through its real tools, with no model. */
  policy?: "model" | "gold";
  /** These replace the environment's settings. Each call made in process gets a seed of its own from `seed`. */
  settings?: Settings;
  /** Seconds for each episode's agent, and as many again for its scorers. 600 by default. */
  timeout?: number;
}

export interface Session {
  readonly env: Env;
  readonly store: Store;
  readonly gateway: Gateway;
  /** The gateway's and the MCP server's. The latter listens only for an environment with its own agent and tools. */
  readonly urls: { gateway: string; mcp: string };
  /** The running episodes, by the keys of their agents. */
  readonly toolHosts: Map<string, ToolHost>;
  readonly roles: ReadonlyMap<string, Role>;
  /** The environment's own agent, unless the built-in loop plays. */
  readonly agent: Env["agent"];
  readonly timeoutMs: number;
  judge(): Promise<Weights>;
  close(): Promise<void>;
}

/** Without `rollsOut` it only scores, and opens no model until a judge asks for one. */
export async function openSession(
  env: Env,
  store: Store,
  options: SessionOptions,
  rollsOut: boolean,
): Promise<Session> {
  const gold = options.policy === "gold";
  if (gold && !env.gold) throw new UsageError(`The environment "${env.name}" has no gold policy.`);
  const models = runModels(store, options);
  const closers: (() => unknown)[] = [() => models.close()];
  const close = async (): Promise<void> => {
    for (const closer of closers.toReversed()) await closer();
  };

  async function roleOf(name: string, agent: AgentOptions): Promise<Role> {
    const { trained = name !== "user" } = agent;
    const settings = trained ? overlay(env.settings, agent.settings, options.settings) : overlay(agent.settings);
    const role = { settings, trained, policy: trained && !agent.model && !agent.engine && !agent.adapter };
    if (!rollsOut || (gold && trained)) return { ...role, weights: undefined };
    return { ...role, weights: await models.weightsFor(agent, trained ? options.adapter : undefined) };
  }

  try {
    const roles = new Map<string, Role>();
    const agents = { [MAIN_AGENT]: {}, ...(env.user && { user: {} }), ...env.agents };
    for (const [name, agent] of Object.entries(agents)) roles.set(name, await roleOf(name, agent));

    const gateway = createGateway({ store });
    const toolHosts = new Map<string, ToolHost>();
    const agent = gold && env.prompt ? undefined : env.agent;
    const urls = { gateway: "", mcp: "" };
    if (rollsOut) {
      const listener = await gateway.listen();
      closers.push(() => listener.close());
      urls.gateway = listener.url;
    }
    if (agent && rollsOut && env.tools) {
      const server = await (await import("./mcp.ts")).serveTools(toolHosts);
      closers.push(() => server.close());
      urls.mcp = server.url;
    }
    const judge = (): Promise<Weights> => models.weightsFor(env.judge ?? {});
    return {
      env,
      store,
      gateway,
      urls,
      toolHosts,
      roles,
      agent,
      timeoutMs: (options.timeout ?? 600) * 1000,
      judge,
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

/** The same session with other weights for its policy. Closing either closes both. */
export function withVersion(session: Session, version: Version | undefined): Session {
  const roles = [...session.roles].map(([name, role]): [string, Role] => [
    name,
    role.policy && role.weights ? { ...role, weights: { ...role.weights, version } } : role,
  ]);
  return { ...session, roles: new Map(roles) };
}
