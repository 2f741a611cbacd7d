import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const root = new URL("../../", import.meta.url);

export const pythonEnv = { ...process.env, HF_HUB_DISABLE_TELEMETRY: "1", DO_NOT_TRACK: "1" };

/** The interpreter of a virtual environment at the top of the checkout. */
export const pythonIn = (venv = ".venv") => fileURLToPath(new URL(`${venv}/bin/python`, root));

/** Runs a script under test/oracles with JSON on standard input, and parses the JSON that it prints. */
export function askOracle(script: string, input: unknown, venv?: string) {
  const path = fileURLToPath(new URL(`test/oracles/${script}`, root));
  const options = { input: JSON.stringify(input), env: pythonEnv, maxBuffer: 2 ** 30, encoding: "utf8" } as const;
  return JSON.parse(execFileSync(pythonIn(venv), [path], options));
}
