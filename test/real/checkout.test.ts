import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { inCheckout } from "../envs/support.ts";
import { scratchFolder } from "../support/scratch.ts";

test("npx turnloom in a checkout leaves the build alone, and still works after the next one", () => {
  const cwd = scratchFolder();
  const write = (file: string, text: string, mode?: number) => {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), text, { mode });
  };
  for (const file of ["package.json", "scripts/prepare.mjs"]) cpSync(inCheckout(file), join(cwd, file));
  write("dist/cli/main.js", "#!/bin/sh\necho old\n");
  // A build that takes no time. Like tsc, it writes a file that is not executable.
  write("next.js", "#!/bin/sh\necho new\n");
  write("node_modules/.bin/tsc", "#!/bin/sh\nmkdir -p dist/cli && cp next.js dist/cli/main.js\n", 0o755);
  write("node_modules/.bin/vite", "#!/bin/sh\n", 0o755);
  write("node_modules/onnxruntime-node/package.json", "{}");

  const flags = ["--offline", "--cache", scratchFolder()];
  const npx = () => execFileSync("npx", [...flags, "turnloom"], { cwd, encoding: "utf8" });
  expect(npx()).toBe("old\n");
  execFileSync("npm", ["run", "prepare"], { cwd });
  expect(npx()).toBe("new\n");
});
