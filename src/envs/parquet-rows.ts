import type { ParquetParsers } from "hyparquet";

/** The rows of a Parquet file, one row group in memory at a time. */
export async function* parquetRows(path: string, parsers?: Partial<ParquetParsers>): AsyncGenerator<object> {
  const { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } = await import("hyparquet");
  const { compressors } = await import("hyparquet-compressors");
  const file = await asyncBufferFromFile(path);
  const metadata = await parquetMetadataAsync(file);
  let rowStart = 0;
  for (const group of metadata.row_groups) {
    const rowEnd = rowStart + Number(group.num_rows);
    yield* await parquetReadObjects({ file, metadata, compressors, parsers, rowStart, rowEnd });
    rowStart = rowEnd;
  }
}
