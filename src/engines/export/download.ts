import { zipSync } from "fflate";
import { type AdapterExport, adapterFiles } from "./export-adapter.ts";

export interface Download {
  fileName: string;
  contentType: string;
  bytes: Uint8Array;
}

/** A version as one file: a GGUF adapter, or a zip of its PEFT folder. */
export async function adapterDownload(job: AdapterExport & { format: "peft" | "gguf" }): Promise<Download> {
  const stem = `${job.version.adapter}-${job.version.number}`;
  if (job.format === "peft") {
    return { fileName: `${stem}.zip`, contentType: "application/zip", bytes: await peftZip(job, `${stem}/`) };
  }
  const fileName = `${stem}.gguf`;
  const pieces = (await adapterFiles(job, fileName)).get(fileName)!;
  return { fileName, contentType: "application/octet-stream", bytes: Buffer.concat([...pieces]) };
}

/** `prefix` goes before each file's name. */
export async function peftZip(job: Omit<AdapterExport, "format">, prefix = ""): Promise<Uint8Array<ArrayBuffer>> {
  const files = await adapterFiles({ ...job, format: "peft" }, "");
  const entries = [...files].map(([name, pieces]) => [prefix + name, Buffer.concat([...pieces])]);
  // Weights hardly compress, and trying would hold up the gateway.
  return zipSync(Object.fromEntries(entries), { level: 0 }) as Uint8Array<ArrayBuffer>;
}
