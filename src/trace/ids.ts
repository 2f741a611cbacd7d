import { randomUUID } from "node:crypto";

/** 32 random hex digits. */
export function newId(): string {
  return randomUUID().replaceAll("-", "");
}
