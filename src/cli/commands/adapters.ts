import type { Command } from "commander";
import type { Adapter } from "../../store/adapters.ts";
import type { Discarder } from "../../store/pruning.ts";
import type { Store } from "../../store/store.ts";
import { CallError, UsageError } from "../../trace/errors.ts";
import {
  command,
  type HomeFlags,
  type ModelFlags,
  modelChoice,
  type ReportFlags,
  report,
  wholeNumber,
  withJson,
  withModelFlags,
} from "../options.ts";
import { withSubcommands } from "../subcommands.ts";
import { adaptersExportCommand } from "./adapters-export.ts";

type Flags = HomeFlags & ReportFlags;
type Loaded = typeof import("../../store/adapters.ts") &
  typeof import("../../store/history.ts") &
  typeof import("../../store/pruning.ts");

export function adaptersCommand(): Command {
  const adapters = command(
    "adapters",
    "List, choose, export and delete versions of adapters",
    "turnloom adapters list default",
  );
  const subcommands = [
    subcommand("list [name]", "List adapters, or one adapter's versions and what made each", "list default").action(
      list,
    ),
    subcommand(
      "use <name@version>",
      "Serve a version, and have later updates build on it; 0 is the base model",
      "use default@3",
    ).action(
      changing((store, { useVersion }, name, number) => {
        if (number === undefined) throw new UsageError(`Say which version, as in ${name}@3.`);
        return useVersion(store, name, number);
      }),
    ),
    subcommand("rollback [name]", "Go back to the version that the serving one was trained from", "rollback").action(
      changing((store, { rollBack }, name, number) => {
        if (number !== undefined)
          throw new UsageError(`To go to a version, run: turnloom adapters use ${name}@${number}`);
        return rollBack(store, name);
      }),
    ),
    subcommand("pin [name@version]", "Hold a version in service while updates go on behind it", "pin default@3").action(
      changing((store, { pinVersion }, name, number) => pinVersion(store, name, number)),
    ),
    subcommand("unpin [name]", "Serve the newest weights again", "unpin default").action(
      changing((store, { unpinVersion }, name) => unpinVersion(store, name)),
    ),
    adaptersExportCommand(),
    withModelFlags(
      subcommand("prune [name]", "Remove the weights of old versions, as each update does", "prune --keep 3"),
    )
      .option("--keep <n>", "how many of the newest versions stay (default: 10)", wholeNumber(1))
      .action(prune),
    withModelFlags(subcommand("delete <name>", "Remove an adapter and all its weights", "delete scratch")).action(
      remove,
    ),
  ];
  return withSubcommands(adapters, subcommands);
}

function subcommand(usage: string, description: string, example: string): Command {
  return withJson(command(usage, description, `turnloom adapters ${example}`));
}

/** A name or version that is not there is a wrong call. */
async function inStore<T>({ home }: Flags, use: (store: Store, loaded: Loaded) => T | Promise<T>): Promise<T> {
  const [{ withExistingStore }, adapters, history, pruning] = await Promise.all([
    import("../../store/with-store.ts"),
    import("../../store/adapters.ts"),
    import("../../store/history.ts"),
    import("../../store/pruning.ts"),
  ]);
  return withExistingStore(home, (store) => use(store, { ...adapters, ...history, ...pruning })).catch((error) => {
    throw error instanceof CallError && error.kind === "not_found" ? new UsageError(error.message) : error;
  });
}

async function list(name: string | undefined, flags: Flags): Promise<void> {
  const { describeHistories, historiesOf } = await import("../adapter-history.ts");
  const adapters = await inStore(flags, (store) => historiesOf(store, name));
  report(flags, { adapters }, () => describeHistories(adapters, name !== undefined));
}

function changing(
  change: (store: Store, loaded: Loaded, name: string, number: number | undefined) => Adapter,
): (reference: string | undefined, flags: Flags) => Promise<void> {
  return async (reference, flags) => {
    const adapter = await inStore(flags, (store, loaded) => {
      const { name, number } = loaded.parseReference(reference ?? loaded.DEFAULT_ADAPTER);
      return change(store, loaded, name, number);
    });
    report(flags, adapter, ({ name, serving, pinned }) => {
      return `${name} ${pinned ? "is pinned to" : "now serves"} ${serving === 0 ? "the base model" : `version ${serving}`}.`;
    });
  };
}

async function prune(name: string | undefined, flags: Flags & ModelFlags & { keep?: number }): Promise<void> {
  const result = await inStore(flags, (store, { requireAdapter, pruneVersions, DEFAULT_ADAPTER }) => {
    const adapter = requireAdapter(store, name ?? DEFAULT_ADAPTER);
    return withDiscarder(store, adapter, flags, async (learner) => {
      return {
        adapter: adapter.name,
        pruned: await pruneVersions(store, adapter.name, { newest: flags.keep, learner }),
      };
    });
  });
  report(flags, result, ({ adapter, pruned }) => `Pruned versions of ${adapter}: ${pruned.join(", ") || "none"}.`);
}

async function remove(name: string, flags: Flags & ModelFlags): Promise<void> {
  const deleted = await inStore(flags, async (store, { requireAdapter, deleteAdapter }) => {
    const adapter = requireAdapter(store, name);
    await withDiscarder(store, adapter, flags, (learner) => deleteAdapter(store, adapter.name, learner));
    return adapter.name;
  });
  report(flags, { deleted }, () => `Deleted ${deleted}.`);
}

/** Weights on a Tinker server can be freed only through it. */
async function withDiscarder<T>(
  store: Store,
  adapter: Adapter,
  flags: ModelFlags,
  use: (learner?: Discarder) => Promise<T>,
): Promise<T> {
  if (flags.engine !== "tinker") {
    const { hasRemoteVersions } = await import("../adapter-history.ts");
    if (!hasRemoteVersions(store, adapter.name)) return use();
    throw new UsageError(`The weights of ${adapter.name} are on a Tinker server. Give --engine tinker, and its --url.`);
  }
  const { openModel } = await import("../../gateway/model.ts");
  const model = await openModel({ ...modelChoice(flags), model: flags.model ?? adapter.baseModel });
  try {
    return await use(model.kind === "tokens" ? model.learner : undefined);
  } finally {
    await model.close();
  }
}
