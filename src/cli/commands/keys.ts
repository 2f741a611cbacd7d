import { type Command, InvalidArgumentError } from "commander";
import type { KeyRecord } from "../../store/keys.ts";
import { SCOPES, type Scope } from "../../trace/permit.ts";
import { collect, command, type HomeFlags, type ReportFlags, report, withJson } from "../options.ts";
import { withSubcommands } from "../subcommands.ts";

type Flags = HomeFlags & ReportFlags;

interface CreateFlags extends Flags {
  scope?: Scope[];
  tie?: string[];
  tracesOf?: string;
}

export function keysCommand(): Command {
  const keys = command(
    "keys",
    "Make, list and revoke the keys that a server's callers need",
    "turnloom keys create bot",
  );
  return withSubcommands(keys, [
    subcommand("list", "List keys, without their secrets", "list").action(list),
    subcommand("create <name>", "Make a key and print it, once", "create bot --scope chat,feedback --tie support")
      .option("--scope <scope>", `${SCOPES.join(", ")}; repeatable (default: chat)`, scopes)
      .option(
        "--tie <adapter>",
        "reach only this adapter, and keep keys that are not tied to it out; repeatable",
        collect,
      )
      .option("--traces-of <name>", "share another key's traces, as when replacing it")
      .action(create),
    subcommand("revoke <name>", "Refuse a key from now on, in running servers too", "revoke bot").action(revoke),
  ]);
}

function subcommand(usage: string, description: string, example: string): Command {
  return withJson(command(usage, description, `turnloom keys ${example}`));
}

function scopes(text: string, earlier: Scope[] = []): Scope[] {
  const given = text.split(",").map((name) => SCOPES.find((scope) => scope === name.trim().toLowerCase()));
  if (given.every((scope) => scope !== undefined)) return [...earlier, ...given];
  throw new InvalidArgumentError(`The scopes are ${SCOPES.join(", ")}.`);
}

function load(): Promise<[typeof import("../../store/with-store.ts"), typeof import("../../store/keys.ts")]> {
  return Promise.all([import("../../store/with-store.ts"), import("../../store/keys.ts")]);
}

async function create(name: string, flags: CreateFlags): Promise<void> {
  const [{ withStore }, { createKey }] = await load();
  const { home, scope: scopes = ["chat"], tie: adapters, tracesOf } = flags;
  const made = await withStore(home, (store) => createKey(store, { name, scopes, adapters, tracesOf }));
  report(flags, made, ({ key }) => key);
  console.error(
    `Made ${describe(made)}. Keep it: it is not shown again. Servers on ${home} refuse callers with no key.`,
  );
}

async function list(flags: Flags): Promise<void> {
  const [{ withExistingStore }, { listKeys }] = await load();
  const keys = await withExistingStore(flags.home, listKeys);
  report(flags, { keys }, () => keys.map(describe).join("\n") || "There are no keys, so any local program may call.");
}

async function revoke(name: string, flags: Flags): Promise<void> {
  const [{ withExistingStore }, { revokeKey }] = await load();
  report(flags, await withExistingStore(flags.home, (store) => revokeKey(store, name)), describe);
}

function describe({ name, scopes, adapters, tracesOf, createdAt, revokedAt }: KeyRecord): string {
  const day = (time: number): string => new Date(time).toISOString().slice(0, 10);
  const facts = [
    scopes.join(", "),
    adapters.length > 0 && `tied to ${adapters.join(", ")}`,
    tracesOf !== name && `with the traces of ${tracesOf}`,
    revokedAt === undefined ? `since ${day(createdAt)}` : `revoked ${day(revokedAt)}`,
  ];
  return `${name} (${facts.filter(Boolean).join("; ")})`;
}
