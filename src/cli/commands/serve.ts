import type { Command } from "commander";
import type { Server } from "../../server/serve.ts";
import { type OperationsFlags, stopOnSignal, withOperationsFlags } from "../operations-flags.ts";
import { collect, command, wholeNumber } from "../options.ts";
import { type ServeFlags, serveOptions, withServeFlags } from "../serve-flags.ts";

interface ListenFlags {
  port: number;
  host: string;
  allowHost?: string[];
  maxRequests?: number;
}

export function serveCommand(): Command {
  const serve = command(
    "serve",
    "Serve a model to any OpenAI or Anthropic SDK, record its calls, and learn from feedback",
    "turnloom serve",
    "turnloom serve --engine vllm --url http://127.0.0.1:8000 --model Qwen/Qwen3-8B --no-learn",
    "turnloom serve --host 0.0.0.0 --allow-host llm.example.com",
  )
    .option("--port <n>", "the port; 0 takes any that is free", wholeNumber(0, 65535), 8788)
    .option("--host <address>", "the address to listen on; any but loopback needs a key", "127.0.0.1")
    .option("--allow-host <name>", "a DNS name that callers or a proxy use; needs a key; repeatable", collect)
    .option("--max-requests <n>", "how many requests may run at once (default: 4096)", wholeNumber(1));
  return withOperationsFlags(withServeFlags(serve)).action(runServer);
}

async function runServer(flags: ServeFlags & ListenFlags & OperationsFlags): Promise<void> {
  const { serve } = await import("../../server/serve.ts");
  const { port, host, allowHost: allowHosts, maxRequests, logLevel } = flags;
  const server = await serve({ ...(await serveOptions(flags)), port, host, allowHosts, maxRequests, logLevel });
  stopOnSignal(server, flags.drainSeconds);
  console.log(welcome(server));
}

function welcome({ url, models, learns, needsKey }: Server): string {
  const key = needsKey() ? ' -H "authorization: Bearer $KEY"' : "";
  const names = models();
  const curl = (path: string, body: object): string =>
    `  curl ${url}${path}${key} -H 'content-type: application/json' -d '${JSON.stringify(body)}'`;
  const messages = [{ role: "user", content: "What is your name?" }];
  const lines = [
    `Open ${url} to chat and give feedback.`,
    `Turnloom is serving ${names.at(-1) ?? "a relay"}.`,
    `Point an OpenAI SDK at ${url}/v1, or an Anthropic SDK at ${url}. Or paste this:`,
    curl("/v1/chat/completions", {
      model: names[0] ?? "MODEL",
      messages,
      ...(learns && { temperature: 0, max_tokens: 32 }),
    }),
  ];
  if (learns) {
    const feedback = { id: "REPLY_ID", feedback: "Your name is Ada." };
    lines.push("Then say what you thought of the reply, by its id, and ask again:", curl("/v1/feedback", feedback));
  }
  if (key)
    lines.push("Every caller needs a key, and the dashboard one with the scope admin. See: turnloom keys --help");
  return lines.join("\n\n");
}
