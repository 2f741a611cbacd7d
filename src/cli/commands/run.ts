import { once } from "node:events";
import { constants } from "node:os";
import { basename } from "node:path";
import type { Command } from "commander";
import { agentEnvironment } from "../../gateway/agent-environment.ts";
import { messageOf, UsageError } from "../../trace/errors.ts";
import { newId } from "../../trace/ids.ts";
import { summaryOf, type TraceSummary } from "../../trace/summary.ts";
import { collect, command, type ReportFlags, withJson } from "../options.ts";
import { type ServeFlags, serveOptions, withServeFlags } from "../serve-flags.ts";

interface RunFlags extends ServeFlags, ReportFlags {
  tag?: string[];
}

export function runCommand(): Command {
  const run = command(
    "run <command...>",
    "Run any agent with its SDK pointed at a gateway, and record it as one trace",
    "turnloom run -- node agent.js",
    "turnloom run --engine openai --tag nightly -- python agent.py",
  )
    .option("--tag <tag>", "a tag for the trace; repeatable", collect)
    .passThroughOptions();
  return withJson(withServeFlags(run)).action(recordAgent);
}

async function recordAgent(argv: string[], flags: RunFlags): Promise<void> {
  const [{ serve }, { openStore }, { loadTrace, saveInfo, updateInfo, deleteTrace }, adapters] = await Promise.all([
    import("../../server/serve.ts"),
    import("../../store/store.ts"),
    import("../../store/traces.ts"),
    import("../../store/adapters.ts"),
  ]);
  const server = await serve(await serveOptions(flags));
  const store = openStore(flags.home);
  const id = newId();
  // No stored key's name has a colon.
  const keyName = server.needsKey() ? `run:${id}` : undefined;
  const { name } = adapters.parseReference(flags.adapter ?? adapters.DEFAULT_ADAPTER);
  const served = adapters.findAdapter(store, name)?.name ?? name;
  const key = keyName ? server.issueKey({ keyName, scopes: ["chat", "feedback"], adapters: [served] }) : "turnloom";
  // The arguments stay out of the store, since they may hold a key.
  const info = { id, keyName, startedAt: Date.now(), agent: basename(argv[0]!), tags: flags.tag };
  await store.commit(() => saveInfo(store, info));
  let exitCode: number;
  try {
    const env = { ...agentEnvironment(`${server.url}/t/${info.id}`, key), TURNLOOM_TRACE: info.id };
    exitCode = await runToEnd(argv, env, flags.json);
  } catch (error) {
    await store.commit(() => deleteTrace(store, info.id));
    throw new UsageError(`Cannot run ${argv[0]}: ${messageOf(error)}`);
  } finally {
    await server.close();
  }
  await store.commit(() => updateInfo(store, info, (stored) => ({ endedAt: Date.now(), ...stored })));
  const summary = summaryOf(loadTrace(store, info.id)!);
  store.close();
  if (flags.json) console.log(JSON.stringify({ ...summary, exitCode }, null, 2));
  else console.error(describe(summary));
  process.exitCode = exitCode;
}

/** With `json`, standard output is kept for the report, and the agent's goes to standard error. */
async function runToEnd([program, ...args]: string[], env: Record<string, string>, json = false): Promise<number> {
  const { default: spawn } = await import("cross-spawn");
  const child = spawn(program!, args, { env: { ...process.env, ...env }, stdio: [0, json ? 2 : 1, 2] });
  // Ctrl-C reaches the agent by itself, and the gateway must outlive it.
  process.on("SIGINT", () => {});
  process.on("SIGTERM", () => child.kill("SIGTERM"));
  const [code, signal] = await once(child, "exit");
  return code ?? 128 + constants.signals[signal as NodeJS.Signals];
}

function describe({ trace, calls, errors, branches, forks, usage, time }: TraceSummary): string {
  if (calls === 0) {
    return "turnloom: the command made no call. It must take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL.";
  }
  const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;
  const causes = Object.entries(forks).map(([cause, count]) => `${cause} ${count}`);
  return [
    `Recorded trace ${trace}`,
    `  calls     ${calls}${errors > 0 ? ` (${errors} failed)` : ""}`,
    `  branches  ${branches}${causes.length > 0 ? ` (${causes.join(", ")})` : ""}`,
    `  tokens    ${usage.promptTokens} in (${usage.cachedTokens} cached), ${usage.completionTokens} out`,
    `  time      ${seconds(time.modelMs)} in the model, ${seconds(time.harnessMs)} in the agent`,
  ].join("\n");
}
