/** The caller asked for something that cannot be: a bad flag, file or option. The command line exits with 2. */
export class UsageError extends Error {
  override name = "UsageError";
}

export type CallErrorKind =
  | "invalid_request"
  | "unauthorized"
  | "not_found"
  | "conflict"
  /** A limit on turns or tokens, or a hook, ended the trace. */
  | "stopped"
  | "context_length"
  /** The engine or the provider failed, or answered with an error. */
  | "provider"
  | "cancelled"
  | "internal";

const USUAL_STATUS: Record<CallErrorKind, number> = {
  invalid_request: 400,
  unauthorized: 401,
  not_found: 404,
  conflict: 409,
  stopped: 400,
  context_length: 400,
  provider: 502,
  cancelled: 499,
  internal: 500,
};

interface CallErrorDetails {
  status?: number;
  /** The request field at fault. */
  param?: string;
  /** The provider's own error body and retry headers, for a relay in the same dialect to pass on. */
  upstream?: { body: string; headers: Record<string, string> };
  cause?: unknown;
}

/** Why a request got no reply. Each dialect writes it in its own shape. */
export class CallError extends Error {
  override name = "CallError";
  readonly kind: CallErrorKind;
  readonly status: number;
  readonly param: string | undefined;
  readonly upstream: CallErrorDetails["upstream"];

  constructor(kind: CallErrorKind, message: string, details: CallErrorDetails = {}) {
    super(message, { cause: details.cause });
    this.kind = kind;
    this.status = details.status ?? USUAL_STATUS[kind];
    this.param = details.param;
    this.upstream = details.upstream;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
