// What a source of pairs hands to the writer.

import { countInto } from "../../trace/counts.ts";
import type { Stage } from "./rollouts-file.ts";

/** A `json` column holds messages or tools. Arrow keeps it as JSON text, so that no object gains another's keys. */
export interface Column {
  name: string;
  kind: "text" | "json";
}

export interface Cell {
  /** As JSON Lines holds it. */
  json(): Uint8Array;
  /** As Arrow holds it. */
  utf8(): Uint8Array;
}

export interface PairSet {
  /** Of the JSON Lines file, without its extension. */
  name: string;
  folder: string;
  columns: readonly Column[];
}

export interface PairRow {
  set: PairSet;
  /** Parallel to the set's columns. Undefined is null. */
  cells: (Cell | undefined)[];
}

export interface QuestionPairs {
  /** What the split goes by. */
  question: string;
  /** Valid until the next question is asked for. */
  rows: PairRow[];
}

export interface SetCounts {
  pairs: number;
  /** Of `pairs`, those whose rejected side answered another prompt than the one that it is filed under. */
  borrowed: number;
  /** What gave no pair, by reason. */
  skipped: Record<string, number>;
}

/** What a source counts as it goes. */
export class Tally {
  questions = 0;
  trajectories = 0;
  /** Questions whose trajectories did not all end alike. */
  mixed = 0;
  /** Every set to write, the empty ones too. */
  readonly sets = new Map<PairSet, SetCounts>();
  /** The sets that cannot be made, and why. */
  readonly absent = new Map<PairSet, string>();

  of(set: PairSet): SetCounts {
    if (!this.sets.has(set)) this.sets.set(set, { pairs: 0, borrowed: 0, skipped: {} });
    return this.sets.get(set)!;
  }

  skip(set: PairSet, reason: string): void {
    countInto(this.of(set).skipped, reason);
  }
}

export interface PairSource {
  /** False for a pipe. */
  canReread: boolean;
  read(tally: Tally): AsyncIterable<QuestionPairs> | Iterable<QuestionPairs>;
}

export interface AgentSet<Agent extends string = string> extends PairSet {
  agent: Agent;
  by: "local" | "final";
}

export function pairSet<Agent extends string>(
  agent: Agent,
  kind: "independent" | "collaborative" | "shared",
  columns: readonly Column[] = STAGE_COLUMNS,
): AgentSet<Agent> {
  const by = kind === "independent" ? "local" : "final";
  const name = agent.replace(/[^\p{L}\p{N}_-]/gu, (char) => `%${Buffer.from(char).toString("hex")}`);
  return { name: `${name}_pairs_${kind}`, folder: `hf_${name}_${kind}`, columns, agent, by };
}

const STAGE_COLUMNS = ["prompt", "chosen", "rejected", "db_path", "question", "db_id"].map(
  (name): Column => ({ name, kind: "text" }),
);

/** The fixer speaks last, so its own label and the final one are the same: its set is `shared`. */
export const STAGE_SETS: AgentSet<Stage>[] = [
  pairSet("planner", "independent"),
  pairSet("planner", "collaborative"),
  pairSet("validator", "collaborative"),
  pairSet("fixer", "shared"),
];

const NO_SUCH_SET = pairSet("validator", "independent");

export function expectStageSets(tally: Tally): void {
  for (const set of STAGE_SETS) tally.of(set);
  tally.absent.set(NO_SUCH_SET, "a critique has no label of its own without a teacher model to give it one");
}
