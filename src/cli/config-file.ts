// Flags from turnloom.toml. A key at the top applies to every command that has that flag, and a table named after a
// command applies to it alone. The command line wins over both.
import { existsSync } from "node:fs";
import type { Command, Option } from "commander";
import { parse, type TomlTable, type TomlValue } from "smol-toml";
import { readTextFile } from "../envs/text-file.ts";
import { messageOf, UsageError } from "../trace/errors.ts";

const FILE = "turnloom.toml";

export function applyConfigFile(program: Command, running: Command): void {
  if (!existsSync(FILE)) return;
  const entries = Object.entries(readConfig());
  const commandNamed = (key: string): Command | undefined =>
    program.commands.find((one) => one.name() === flagName(key));
  const tables = entries.filter(([key, value]) => commandNamed(key) && isTable(value));
  const general = entries.filter((entry) => !tables.includes(entry));

  for (const [key, value] of general) {
    if (!program.commands.some((command) => hasFlag(command, key)))
      throw new UsageError(`${FILE}: no command has a flag "${key}".`);
    apply(running, key, value);
  }
  for (const [name, table] of tables) {
    for (const [key, value] of Object.entries(table)) {
      if (!hasFlag(commandNamed(name)!, key)) throw new UsageError(`${FILE}: [${name}] has no flag "${key}".`);
      if ([running, running.parent].includes(commandNamed(name)!)) apply(running, key, value);
    }
  }
}

function readConfig(): TomlTable {
  const text = readTextFile(FILE);
  try {
    return parse(text);
  } catch (error) {
    throw new UsageError(`${FILE}: ${messageOf(error)}`);
  }
}

function isTable(value: TomlValue): value is TomlTable {
  return typeof value === "object" && !Array.isArray(value) && !(value instanceof Date);
}

/** `max-turns`, `max_turns` and `maxTurns` are one flag. */
function flagName(key: string): string {
  return key.replace(/[-_]/g, "").toLowerCase();
}

function optionNamed(command: Command, key: string): Option | undefined {
  return command.options.find((option) =>
    [option.name(), option.attributeName()].some((name) => flagName(name) === flagName(key)),
  );
}

function hasFlag(command: Command, key: string): boolean {
  return [command, ...command.commands].some((one) => optionNamed(one, key));
}

function apply(command: Command, key: string, value: TomlValue): void {
  const option = optionNamed(command, key);
  if (!option || command.getOptionValueSource(option.attributeName()) === "cli") return;
  try {
    command.setOptionValueWithSource(option.attributeName(), parsed(option, key, value), "config");
  } catch (error) {
    throw new UsageError(`${FILE}: ${key} = ${JSON.stringify(value)} is invalid. ${messageOf(error)}`);
  }
}

/** Goes through the flag's own parser, so that the file is checked as the command line is. */
function parsed(option: Option, key: string, value: TomlValue): unknown {
  if (!option.required) {
    if (typeof value !== "boolean") throw new Error("Give true or false.");
    return option.negate && flagName(key) === flagName(option.name()) ? !value : value;
  }
  if (value === "") throw new Error("Give a value, or remove the line.");
  const { parseArg } = option;
  const texts = isTable(value)
    ? Object.entries(value).map(([name, item]) => `${name}=${JSON.stringify(item)}`)
    : [value].flat().map(String);
  if (parseArg) return texts.reduce<unknown>((earlier, text) => parseArg(text, earlier), undefined);
  if (typeof value === "object") throw new Error("Give one value.");
  return texts[0];
}
