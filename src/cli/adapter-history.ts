// What `turnloom adapters list` shows.
import { isRemoteVersion } from "../engines/tinker/pointer.ts";
import { type Adapter, listAdapters, versionAt } from "../store/adapters.ts";
import { aliasesOf } from "../store/aliases.ts";
import { listVersions, requireAdapter, type VersionWithFeedback, withFeedback } from "../store/history.ts";
import type { Store } from "../store/store.ts";
import { columns, oneLine } from "./text.ts";

const CHARACTERS_SHOWN = 70;

/** Without an adapter's name, only each one's newest versions are described. */
const VERSIONS_SHOWN = 5;

interface History extends Adapter {
  aliases: string[];
  /** Newest first. */
  versions: VersionWithFeedback[];
}

export function historiesOf(store: Store, name: string | undefined): History[] {
  return (name === undefined ? listAdapters(store) : [requireAdapter(store, name)]).map((adapter) => ({
    ...adapter,
    aliases: aliasesOf(store, adapter.name),
    versions: listVersions(store, adapter.name).map((version) => withFeedback(store, version)),
  }));
}

export function hasRemoteVersions(store: Store, name: string): boolean {
  return listVersions(store, name).some(({ number }) => isRemoteVersion(versionAt(store, name, number).folder));
}

export function describeHistories(histories: History[], whole: boolean): string {
  const described = histories.map((history) => {
    const { name, baseModel, aliases, serving, versions } = history;
    const shown = versions.filter(({ number }, index) => whole || index < VERSIONS_SHOWN || number === serving);
    const more = versions.length - shown.length;
    return [
      `${[name, ...aliases].join(", ")} (${baseModel}) serves ${serving === 0 ? "the base model" : `version ${serving}`}`,
      ...(shown.length > 0 ? [columns(shown.flatMap((version) => rowsOf(history, version)))] : []),
      ...(more > 0 ? [`  and ${more} more: turnloom adapters list ${name}`] : []),
    ].join("\n");
  });
  return described.join("\n\n") || "There are no adapters yet. Feedback, teach and train make them.";
}

function rowsOf({ serving, head, pinned }: History, version: VersionWithFeedback): string[][] {
  const { number, parent, origin, createdAt, verdict, pruned } = version;
  const from = parent || ("training" in origin && origin.from) || 0;
  const marks = [
    number === serving && (pinned ? "pinned" : "serving"),
    number === head && number !== serving && "newest",
    verdict?.passed === false && "refused",
    pruned && "pruned",
  ];
  const [cause = "", ...more] = [...causesOf(version), ...(verdict?.reason ? [`refused: ${verdict.reason}`] : [])];
  const when = new Date(createdAt).toISOString().slice(0, 16).replace("T", " ");
  return [
    ["", String(number), `from ${from}`, when, marks.filter(Boolean).join(", "), cause],
    ...more.map((line) => ["", "", "", "", "", line]),
  ];
}

function causesOf({ origin, feedback }: VersionWithFeedback): string[] {
  if ("training" in origin) return [`training ${origin.training}`];
  if ("lesson" in origin) return [`lesson: ${oneLine(origin.lesson, CHARACTERS_SHOWN)}`];
  const lines = feedback.map(
    (one) => `${one.kind}: ${"text" in one ? oneLine(one.text, CHARACTERS_SHOWN) : one.score}`,
  );
  lines.push(...Array(origin.feedback.length - feedback.length).fill("deleted feedback"));
  return [...new Set(lines)].map((line) => {
    const times = lines.filter((other) => other === line).length;
    return times > 1 ? `${line} (×${times})` : line;
  });
}
