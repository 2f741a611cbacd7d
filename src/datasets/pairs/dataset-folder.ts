// A Hugging Face DatasetDict, as `save_to_disk` lays it out: an Arrow stream and two JSON files for each split.
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Data, Field, makeData, RecordBatch, RecordBatchStreamWriter, Schema, Struct, Utf8 } from "apache-arrow";
import { ByteBuffer } from "./bytes/byte-buffer.ts";
import type { FileSink } from "./bytes/file-sink.ts";
import type { Cell, Column } from "./pair-sets.ts";

const SPLITS = ["train_dpo", "test_dpo"] as const;
const DATA_FILE = "data-00000-of-00001.arrow";
const BATCH_BYTES = 1 << 20;
const JSON_EXTENSION = new Map([
  ["ARROW:extension:name", "arrow.json"],
  ["ARROW:extension:metadata", ""],
]);

export type DatasetFolder = Record<(typeof SPLITS)[number], ArrowFile>;

export function createDatasetFolder(
  folder: string,
  columns: readonly Column[],
  open: (path: string) => FileSink,
): DatasetFolder {
  const features = Object.fromEntries(
    columns.map(({ name, kind }) => [name, kind === "json" ? { _type: "Json" } : { dtype: "string", _type: "Value" }]),
  );
  function createSplit(split: string): ArrowFile {
    mkdirSync(join(folder, split), { recursive: true });
    writeJson(join(folder, split, "dataset_info.json"), { features });
    writeJson(join(folder, split, "state.json"), {
      _data_files: [{ filename: DATA_FILE }],
      // `datasets` keys its caches by this, so new rows must never come with an old one.
      _fingerprint: randomBytes(8).toString("hex"),
      _format_columns: null,
      _format_kwargs: {},
      _format_type: null,
      _output_all_columns: false,
      _split: null,
    });
    return new ArrowFile(open(join(folder, split, DATA_FILE)), columns);
  }
  const splits = { train_dpo: createSplit("train_dpo"), test_dpo: createSplit("test_dpo") };
  writeJson(join(folder, "dataset_dict.json"), { splits: SPLITS });
  return splits;
}

function writeJson(path: string, value: object): void {
  writeFileSync(path, JSON.stringify(value, null, 2));
}

/** Hands its bytes on as they come, where Arrow's own would queue them, so that a batch's buffers can be used again. */
class SinkWriter extends RecordBatchStreamWriter {
  readonly #file: FileSink;

  constructor(file: FileSink) {
    super();
    this.#file = file;
  }

  protected override _write({ buffer, byteOffset, byteLength }: ArrayBufferView): this {
    this.#file.append(new Uint8Array(buffer, byteOffset, byteLength));
    return this;
  }
}

class TextColumn {
  readonly #text = new ByteBuffer();
  #offsets = [0];
  #nulls: number[] = [];

  /** Returns how many bytes that added. */
  add(cell: Cell | undefined): number {
    const before = this.#text.length;
    if (cell) this.#text.append(cell.utf8());
    else this.#nulls.push(this.#offsets.length - 1);
    this.#offsets.push(this.#text.length);
    return this.#text.length - before;
  }

  /** Empties the column. The result is valid until the next `add`. */
  take(): Data<Utf8> {
    const length = this.#offsets.length - 1;
    const nullBitmap = new Uint8Array(Math.ceil(length / 8)).fill(0xff);
    for (const row of this.#nulls) nullBitmap[row >> 3]! &= ~(1 << (row & 7));
    const data = makeData({
      type: new Utf8(),
      length,
      nullCount: this.#nulls.length,
      nullBitmap,
      valueOffsets: new Int32Array(this.#offsets),
      data: this.#text.bytes(),
    });
    this.#text.length = 0;
    this.#offsets = [0];
    this.#nulls = [];
    return data;
  }
}

class ArrowFile {
  rows = 0;
  readonly #schema: Schema;
  readonly #writer: SinkWriter;
  readonly #columns: TextColumn[];
  #waitingBytes = 0;

  constructor(file: FileSink, columns: readonly Column[]) {
    this.#schema = new Schema(
      columns.map(({ name, kind }) => new Field(name, new Utf8(), true, kind === "json" ? JSON_EXTENSION : undefined)),
    );
    this.#writer = new SinkWriter(file).reset(undefined, this.#schema);
    this.#columns = columns.map(() => new TextColumn());
  }

  add(cells: readonly (Cell | undefined)[]): void {
    if (this.#waitingBytes >= BATCH_BYTES) this.#writeBatch();
    for (let at = 0; at < cells.length; at++) this.#waitingBytes += this.#columns[at]!.add(cells[at]);
    this.rows++;
  }

  end(): void {
    this.#writeBatch();
    this.#writer.close();
  }

  #writeBatch(): void {
    const children = this.#columns.map((column) => column.take());
    const data = makeData({ type: new Struct(this.#schema.fields), length: children[0]!.length, children });
    this.#writer.write(new RecordBatch(this.#schema, data));
    this.#waitingBytes = 0;
  }
}
