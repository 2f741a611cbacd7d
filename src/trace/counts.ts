/** Adds one to a name's count. The name may be a user's, such as "constructor". */
export function countInto<Name extends string>(counts: Partial<Record<Name, number>>, name: Name): void {
  counts[name] = (Object.hasOwn(counts, name) ? counts[name]! : 0) + 1;
}
