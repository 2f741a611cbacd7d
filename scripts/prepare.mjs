// Runs before the build, on `npm ci`, `npm pack` and an install from git.
import { readFileSync, rmSync, writeFileSync } from "node:fs";

// Files that the source no longer has would stay in the package.
rmSync(new URL("../dist", import.meta.url), { recursive: true, force: true });

// ONNX Runtime's install script downloads CUDA libraries, and fails without the internet. Nothing in a package can
// switch off a dependency's script, so the package carries its own copy, without the script.
const manifest = new URL("../node_modules/onnxruntime-node/package.json", import.meta.url);
const { scripts: _, ...rest } = JSON.parse(readFileSync(manifest, "utf8"));
writeFileSync(manifest, JSON.stringify(rest, null, 2));
