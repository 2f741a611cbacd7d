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
  const files = [...(await adapterFiles(job, `${stem}.gguf`))].map(([name, pieces]) => ({
    name,
    bytes: Buffer.concat([...pieces]),
  }));
  if (job.format === "gguf") {
    return { fileName: files[0]!.name, contentType: "application/octet-stream", bytes: files[0]!.bytes };
  }
  // Weights hardly compress, and trying would hold up the gateway.
  const zip = zipSync(Object.fromEntries(files.map(({ name, bytes }) => [`${stem}/${name}`, bytes])), { level: 0 });
  return { fileName: `${stem}.zip`, contentType: "application/zip", bytes: zip };
}
