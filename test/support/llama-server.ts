// A real llama-server on loopback, running the small test model.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { modelFolder } from "../../src/engines/hub.ts";
import { askOracle } from "./python.ts";

export const LLAMA_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

const cache = fileURLToPath(new URL("../../.cache/", import.meta.url));
const program = process.env.LLAMA_SERVER ?? join(cache, "llama.cpp", "bin", "llama-server");

async function ggufFile() {
  const file = join(cache, "smollm2-135m.gguf");
  if (!existsSync(file)) {
    mkdirSync(cache, { recursive: true });
    const out = `${file}.${process.pid}`;
    askOracle("to-gguf.py", [{ folder: await modelFolder(LLAMA_MODEL), out }]);
    renameSync(out, file);
  }
  return file;
}

export async function startLlamaServer(flags: string[] = [], gguf?: string) {
  if (!existsSync(program)) throw new Error(`${program} is missing; docs/engines.md says how to install it.`);
  const address = ["--host", "127.0.0.1", "--port", "0"];
  // A float32 cache keeps the logprobs close to those of transformers.
  const model = ["-m", gguf ?? (await ggufFile()), "-c", "2048", "-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "1"];
  const child = spawn(program, [...address, ...model, "--no-webui", ...flags], { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let log = "";
  const url = await new Promise<string>((resolve, reject) => {
    child.stderr.on("data", (chunk) => {
      log += chunk;
      const listening = /server is listening on (http:\S+)\s/.exec(log);
      if (listening) resolve(listening[1]!);
    });
    exited.then(() => reject(new Error(`llama-server stopped:\n${log}`)), reject);
  });
  return {
    url,
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
