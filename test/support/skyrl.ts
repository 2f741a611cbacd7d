// A real SkyRL server on loopback, with its JAX back end on the CPU.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { fileURLToPath } from "node:url";

const script = fileURLToPath(new URL("../../scripts/start-skyrl.sh", import.meta.url));

/** A tiny model runs in no time, so all that counts is how fast it compiles. */
const XLA_FLAGS = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function launch(model: string, port: number, state: string) {
  const env = { ...process.env, XLA_FLAGS, COLUMNS: "200" };
  const child = spawn("bash", [script, model, String(port), state], { env, detached: true });
  const exited = once(child, "close");
  let log = "";
  await new Promise<void>((resolve, reject) => {
    for (const output of [child.stdout, child.stderr]) {
      output.on("data", (chunk) => {
        log = log.slice(-20_000) + chunk;
        if (log.includes("Uvicorn running")) resolve();
      });
    }
    exited.then(() => reject(new Error(`SkyRL stopped:\n${log}`)), reject);
  });
  return async function kill() {
    // Its engine is a further process in the same group.
    process.kill(-child.pid!, "SIGKILL");
    await exited;
  };
}

/** `state` is a folder for its database and checkpoints. */
export async function startSkyrl(model: string, state: string) {
  const port = await freePort();
  let kill = await launch(model, port, state);
  return {
    url: `http://127.0.0.1:${port}`,
    stop: () => kill(),
    async restart() {
      await kill();
      kill = await launch(model, port, state);
    },
  };
}
