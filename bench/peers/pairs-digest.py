"""pairs-digest.py OUT: a checksum of each JSON Lines file, and of each Arrow column however it is cut into batches."""

import sys
import zlib
from pathlib import Path

import pyarrow as pa

out = Path(sys.argv[1])
for path in sorted(out.glob("*.jsonl")):
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            checksum = zlib.crc32(piece, checksum)
    print(path.name, checksum)

for path in sorted(out.glob("*/*/*.arrow")):
    table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
    for name in table.column_names:
        checksum = 0
        for chunk in table[name].cast(pa.binary()).chunks:
            for value in chunk.to_pylist():
                checksum = zlib.crc32(b"\0", zlib.crc32(value, checksum))
        print(path.parent.relative_to(out), name, table.num_rows, checksum)
