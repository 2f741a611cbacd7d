// Builds the package, on `npm ci`, `npm pack` and an install from git.
import { execSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";

const dist = new URL("../dist/", import.meta.url);
const command = new URL("cli/main.js", dist);

// npm also runs this on the first `npx turnloom` in a checkout, where a server may be running from the build.
if (process.env.npm_command === "exec" && existsSync(command)) process.exit(0);

// Files that the source no longer has would stay in the package.
rmSync(dist, { recursive: true, force: true });

// ONNX Runtime's install script downloads CUDA libraries, and fails without the internet. Nothing in a package can
// switch off a dependency's script, so the package carries its own copy, without the script.
const manifest = new URL("../node_modules/onnxruntime-node/package.json", import.meta.url);
const { scripts: _, ...rest } = JSON.parse(readFileSync(manifest, "utf8"));
writeFileSync(manifest, JSON.stringify(rest, null, 2));

execSync("tsc && vite build", { stdio: "inherit" });

// npx makes it executable only when it first links it, which a later build would undo.
chmodSync(command, 0o755);
