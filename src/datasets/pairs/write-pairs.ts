// Streams a source's sets into a folder, as JSON Lines and as Hugging Face datasets.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { FileSink } from "./bytes/file-sink.ts";
import type { DatasetFolder } from "./dataset-folder.ts";
import { type PairRow, type PairSet, type PairSource, type SetCounts, Tally } from "./pair-sets.ts";
import { testQuestions } from "./split.ts";
import { moveIntoPlace, withStaging } from "./staging.ts";

const NULL = Buffer.from("null");
const ROW_END = Buffer.from("}\n");

export interface PairsOptions {
  out: string;
  /** Whether to write the Hugging Face folders. */
  hf: boolean;
  seed: number;
}

export interface SetReport extends SetCounts {
  file: string;
  /** These three are there where a folder was written. */
  folder?: string;
  train_dpo?: number;
  test_dpo?: number;
}

export interface PairsReport extends Pick<Tally, "questions" | "trajectories" | "mixed"> {
  out: string;
  sets: Record<string, SetReport>;
  /** Why each set that cannot be made cannot. */
  absent: Record<string, string>;
  /** Folders of an earlier job, which this one neither wrote nor removed. */
  leftFolders: string[];
}

interface SetFiles {
  lines: FileSink;
  /** What comes before each cell of a line. */
  keys: Buffer[];
  dataset?: DatasetFolder;
}

export async function writePairs(source: PairSource, { out, hf, seed }: PairsOptions): Promise<PairsReport> {
  const [isTest, arrow] = hf ? await Promise.all([testQuestions(source, seed), import("./dataset-folder.ts")]) : [];
  return withStaging(out, async (staging) => {
    const tally = new Tally();
    const sinks: FileSink[] = [];
    const written = new Map<PairSet, SetFiles>();

    function open(path: string): FileSink {
      sinks.push(new FileSink(path));
      return sinks.at(-1)!;
    }

    function filesOf(set: PairSet): SetFiles {
      if (!written.has(set)) {
        const keys = set.columns.map(({ name }, at) => Buffer.from(`${at === 0 ? "{" : ","}"${name}":`));
        written.set(set, { lines: open(join(staging, fileOf(set))), keys });
      }
      return written.get(set)!;
    }

    function add({ set, cells }: PairRow, split: keyof DatasetFolder): void {
      const files = filesOf(set);
      for (let at = 0; at < cells.length; at++) {
        files.lines.append(files.keys[at]!);
        files.lines.append(cells[at]?.json() ?? NULL);
      }
      files.lines.append(ROW_END);
      files.dataset ??= arrow?.createDatasetFolder(join(staging, set.folder), set.columns, open);
      files.dataset?.[split].add(cells);
    }

    try {
      for await (const { question, rows } of source.read(tally)) {
        const split = rows.length > 0 && isTest?.(question) ? "test_dpo" : "train_dpo";
        for (const row of rows) add(row, split);
        for (const sink of sinks) if (sink.isBehind) await sink.catchUp();
      }
      for (const set of tally.sets.keys()) for (const split of Object.values(filesOf(set).dataset ?? {})) split.end();
      await Promise.all(sinks.map((sink) => sink.finish()));
    } finally {
      await Promise.all(sinks.map((sink) => sink.close()));
    }

    const sets = [...tally.sets.keys(), ...tally.absent.keys()];
    const folders = sets.map(({ folder }) => folder);
    moveIntoPlace(staging, out, sets.map(fileOf), hf ? folders : []);
    const leftFolders = hf ? [] : folders.filter((folder) => existsSync(join(out, folder)));
    return { out, ...reportOf(tally, written), leftFolders };
  });
}

function fileOf({ name }: PairSet): string {
  return `${name}.jsonl`;
}

function reportOf(tally: Tally, written: Map<PairSet, SetFiles>): Omit<PairsReport, "out" | "leftFolders"> {
  const { questions, trajectories, mixed } = tally;
  const sets: PairsReport["sets"] = {};
  for (const [set, counts] of tally.sets) {
    const { dataset } = written.get(set)!;
    const splits = dataset && {
      folder: set.folder,
      train_dpo: dataset.train_dpo.rows,
      test_dpo: dataset.test_dpo.rows,
    };
    sets[set.name] = { ...counts, file: fileOf(set), ...splits };
  }
  const absent = Object.fromEntries([...tally.absent].map(([{ name }, why]) => [name, why]));
  return { questions, trajectories, mixed, sets, absent };
}
