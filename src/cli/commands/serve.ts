import { once } from "node:events";
import type { Command } from "commander";
import type { Server } from "../../server/serve.ts";
import { command, wholeNumber } from "../options.ts";
import { type ServeFlags, serveOptions, withServeFlags } from "../serve-flags.ts";

export function serveCommand(): Command {
  const serve = command(
    "serve",
    "Serve a model to any OpenAI or Anthropic SDK, record its calls, and learn from feedback",
    "turnloom serve",
    "turnloom serve --engine vllm --url http://127.0.0.1:8000 --model Qwen/Qwen3-8B --no-learn",
  ).option("--port <n>", "the port on 127.0.0.1; 0 takes any that is free", wholeNumber(0, 65535), 8788);
  return withServeFlags(serve).action(runServer);
}

async function runServer(flags: ServeFlags & { port: number }): Promise<void> {
  const { serve } = await import("../../server/serve.ts");
  const server = await serve({ ...(await serveOptions(flags)), port: flags.port });
  console.log(welcome(server));
  await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
  await server.close();
}

function welcome({ url, models, learns }: Server): string {
  const names = models();
  const curl = (path: string, body: object): string =>
    `  curl ${url}${path} -H 'content-type: application/json' -d '${JSON.stringify(body)}'`;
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
  return lines.join("\n\n");
}
