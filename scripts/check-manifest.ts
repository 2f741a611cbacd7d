// publint, on what the package publishes. Its command would either compress all of ONNX Runtime to learn that, or
// also judge whatever lies in the checkout's ignored folders.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path/posix";
import { publint } from "publint";
import { formatMessage } from "publint/utils";

function filesIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesIn(join(folder, entry.name)) : join(folder, entry.name),
  );
}

const published = ["package.json", ...JSON.parse(readFileSync("package.json", "utf8")).files.flatMap(filesIn)];
const files = published.map((name) => ({ name: join("package", name), data: readFileSync(name, "utf8") }));
const { messages, pkg } = await publint({ pkgDir: "package", pack: { files }, level: "warning" });
console.log(messages.map((message) => formatMessage(message, pkg)).join("\n") || "The manifest fits the build.");
process.exitCode = messages.length > 0 ? 1 : 0;
