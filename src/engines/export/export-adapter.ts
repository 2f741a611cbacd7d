import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { UsageError } from "../../trace/errors.ts";
import type { Version } from "../../trace/trace.ts";
import { type DownloadProgress, modelFolder } from "../hub.ts";
import type { AdapterFormat, Files, MergedType } from "./formats.ts";
import { ggufAdapter } from "./gguf.ts";
import { withLocalWeights } from "./local-weights.ts";
import { mergedFiles } from "./merged.ts";
import { peftFiles } from "./peft.ts";
import { writeFiles } from "./write-files.ts";

export interface AdapterExport {
  version: Version;
  /** The hub id or folder of the model that the version was trained on. */
  baseModel: string;
  format: AdapterFormat;
  /** Of a merged model's weights. */
  dtype?: MergedType;
  /** For weights on a Tinker server, if it is no longer where it was. */
  learnerUrl?: string;
  onDownload?(progress: DownloadProgress): void;
}

/** `out` is a new file for GGUF, and else a new or empty folder. Resolves to the files that were written. */
export async function exportAdapter(job: AdapterExport, out: string): Promise<{ path: string; bytes: number }[]> {
  const target = resolve(out);
  const isFile = job.format === "gguf";
  const existing = statSync(target, { throwIfNoEntry: false });
  // It may be hidden, as the remains of an export that was killed are.
  const [entry] = existing?.isDirectory() ? readdirSync(target) : [];
  if (existing && (isFile || !existing.isDirectory() || entry)) {
    const holds = entry ? `, and holds ${entry}` : "";
    throw new UsageError(`${target} already exists${holds}. Give --out a new ${isFile ? "file" : "or empty folder"}.`);
  }
  const files = await adapterFiles(job, basename(target));
  const folder = isFile ? dirname(target) : target;
  await writeFiles(folder, files);
  return [...files.keys()].map((name) => join(folder, name)).map((path) => ({ path, bytes: statSync(path).size }));
}

export function adapterFiles(job: AdapterExport, ggufName: string): Promise<Files> {
  const { version, baseModel, format, dtype = "float32", learnerUrl, onDownload } = job;
  return withLocalWeights(version, learnerUrl, async (folder) => {
    if (format === "peft") return peftFiles(folder, baseModel);
    const model = await modelFolder(baseModel, { weights: format === "merged", onDownload });
    if (format === "merged") return mergedFiles(folder, model, dtype);
    return new Map([[ggufName, ggufAdapter(folder, model, `${version.adapter}@${version.number}`)]]);
  });
}
