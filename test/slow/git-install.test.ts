import { pathToFileURL } from "node:url";
import { test } from "vitest";
import { CHECKOUT, expectMainJob, NODES, npm } from "../support/installed.ts";
import { scratchFolder } from "../support/scratch.ts";

// npm 10 comes with Node 22, and npm 11 with Node 24. They are told to skip ONNX Runtime's script in different ways.
test.each(NODES.slice(1))(
  "the last commit installs from a git URL and does the main job on Node $release",
  async ({ node }) => {
    const folder = scratchFolder();
    npm(["install", `git+${pathToFileURL(CHECKOUT)}`], folder, node);
    await expectMainJob(folder, node);
  },
);
