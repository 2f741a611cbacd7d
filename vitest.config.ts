import { defineConfig } from "vitest/config";

const execArgv = ["--import", new URL("./scripts/run-typescript.mjs", import.meta.url).href];
const slow = { execArgv, testTimeout: 600_000, hookTimeout: 600_000, fileParallelism: false };

export default defineConfig({
  test: {
    // The default leaves a core idle, which on two cores doubles the time.
    maxWorkers: "100%",
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/real/**", "test/oracles/**", "test/slow/**"],
          execArgv,
          testTimeout: 60_000,
          hookTimeout: 60_000,
        },
      },
      { test: { name: "real", include: ["test/real/**/*.test.ts"], ...slow } },
      { test: { name: "oracles", include: ["test/oracles/**/*.test.ts"], ...slow } },
      { test: { name: "slow", include: ["test/slow/**/*.test.ts"], ...slow } },
    ],
  },
});
