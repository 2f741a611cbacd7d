import type { Command } from "commander";

/** The one named `list` runs when none is named. */
export function withSubcommands(parent: Command, subcommands: Command[]): Command {
  for (const one of subcommands) {
    parent.addCommand(one.exitOverride(), { isDefault: one.name() === "list" });
    // `adapters --home DIR list` means what `adapters list --home DIR` does.
    one.hook("preAction", () => {
      if (parent.getOptionValueSource("home") === "cli")
        one.setOptionValueWithSource("home", parent.opts().home, "cli");
    });
  }
  return parent.enablePositionalOptions();
}
