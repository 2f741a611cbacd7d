// What the holder of a key may do and reach.

export const SCOPES = ["chat", "feedback", "metrics", "admin"] as const;

export type Scope = (typeof SCOPES)[number];

export interface Permit {
  /** Recorded on the traces and feedback that the holder makes. Keys that share their traces share this. */
  keyName?: string;
  scopes: readonly Scope[];
  /** The only adapters that it reaches, with the one for unknown model names first. Empty if it is not tied. */
  adapters: readonly string[];
}

/** For every caller of a server that has no keys. */
export const UNRESTRICTED: Permit = { scopes: ["admin"], adapters: [] };

export function hasScope({ scopes }: Permit, scope: Scope): boolean {
  return scopes.includes("admin") || scopes.includes(scope);
}

/** Whether a trace or a piece of feedback is the holder's to see and to add to. */
export function reaches(permit: Permit, record: { keyName?: string }): boolean {
  return hasScope(permit, "admin") || record.keyName === permit.keyName;
}

/**
 * A reply tells how much of its prompt was cached, by its usage and by its speed. With one cache for all, a caller
 * could guess another's prompt token by token.
 */
export function cacheSaltOf(keyName: string | undefined, policyVersion?: string): string | undefined {
  return keyName === undefined ? policyVersion : `${keyName}\n${policyVersion ?? ""}`;
}
