// SQLite's only view of the disk. It reads pages on demand, and has no code that writes, locks or deletes.
import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import type { Sqlite3Static } from "@sqlite.org/sqlite-wasm";

export const READ_ONLY_VFS = "read-only";

export function installReadOnlyVfs({ capi, wasm, vfs }: Sqlite3Static): void {
  /** By `sqlite3_file` pointer. A write-ahead log that does not exist has no entry, and reads as empty. */
  const descriptors = new Map<number, number>();
  const succeed = (): number => capi.SQLITE_OK;
  const refuse = (): number => capi.SQLITE_READONLY;
  const pathAt = (pointer: number): string => wasm.cstrToJs(pointer) ?? "";

  function answer(pointer: number, value: number): number {
    wasm.poke32(pointer, value);
    return capi.SQLITE_OK;
  }

  const io = new capi.sqlite3_io_methods();
  Object.assign(io, { $iVersion: 1 });
  vfs.installVfs({
    io: {
      struct: io,
      methods: {
        xRead(file, buffer, length, offset) {
          const target = wasm.heap8u().subarray(buffer, buffer + length);
          const descriptor = descriptors.get(file);
          const read = descriptor === undefined ? 0 : readSync(descriptor, target, 0, length, Number(offset));
          target.fill(0, read);
          return read < length ? capi.SQLITE_IOERR_SHORT_READ : capi.SQLITE_OK;
        },
        xFileSize(file, size) {
          const descriptor = descriptors.get(file);
          wasm.poke64(size, descriptor === undefined ? 0n : fstatSync(descriptor, { bigint: true }).size);
          return capi.SQLITE_OK;
        },
        xClose(file) {
          const descriptor = descriptors.get(file);
          if (descriptor !== undefined) closeSync(descriptor);
          descriptors.delete(file);
          return capi.SQLITE_OK;
        },
        xWrite: refuse,
        xTruncate: refuse,
        xSync: refuse,
        xLock: succeed,
        xUnlock: succeed,
        xCheckReservedLock: (_file, reserved) => answer(reserved, 0),
        xFileControl: () => capi.SQLITE_NOTFOUND,
        xSectorSize: () => 4096,
        xDeviceCharacteristics: () => 0,
      },
    },
  });

  const builtIn = new capi.sqlite3_vfs(capi.sqlite3_vfs_find("unix"));
  const system = Object.assign(new capi.sqlite3_vfs(), {
    $iVersion: 2,
    $szOsFile: 8,
    $mxPathname: 4096,
    $zName: wasm.allocCString(READ_ONLY_VFS, false),
    $xCurrentTimeInt64: Reflect.get(builtIn, "$xCurrentTimeInt64"),
    $xRandomness: Reflect.get(builtIn, "$xRandomness"),
  });
  vfs.installVfs({
    vfs: {
      struct: system,
      methods: {
        xOpen(_vfs, name, file, flags, grantedFlags) {
          // The first field of a file is its methods, and must be null after a failed open.
          wasm.pokePtr(file, 0);
          try {
            const isAbsentLog = flags & capi.SQLITE_OPEN_WAL && !existsSync(pathAt(name));
            if (!isAbsentLog) descriptors.set(file, openSync(pathAt(name), "r"));
          } catch {
            return capi.SQLITE_CANTOPEN;
          }
          wasm.pokePtr(file, io.pointer);
          return grantedFlags ? answer(grantedFlags, capi.SQLITE_OPEN_READONLY) : capi.SQLITE_OK;
        },
        xAccess: (_vfs, name, _flags, exists) => answer(exists, Number(existsSync(pathAt(name)))),
        xFullPathname: (_vfs, name, size, full) =>
          wasm.cstrncpy(full, name, size) < size ? capi.SQLITE_OK : capi.SQLITE_CANTOPEN,
        // SQLite tidies up journals that it finds empty. They are not ours to remove.
        xDelete: succeed,
        xSleep: succeed,
        xGetLastError: succeed,
      },
    },
  });
}
