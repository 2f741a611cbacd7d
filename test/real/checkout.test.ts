import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { inCheckout } from "../envs/support.ts";
import { scratchFolder } from "../support/scratch.ts";

test("npx turnloom in a checkout runs the build that is there, and does not replace it", () => {
  const checkout = scratchFolder();
  for (const file of ["package.json", "scripts/prepare.mjs"]) cpSync(inCheckout(file), join(checkout, file));
  mkdirSync(join(checkout, "dist/cli"), { recursive: true });
  writeFileSync(join(checkout, "dist/cli/main.js"), '#!/usr/bin/env node\nconsole.log("the old build");\n');

  const flags = ["--offline", "--cache", scratchFolder()];
  expect(execFileSync("npx", [...flags, "turnloom"], { cwd: checkout, encoding: "utf8" })).toBe("the old build\n");
});
