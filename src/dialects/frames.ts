/** A comment. No blank line follows it, since some clients take that for an empty event. */
export const COMMENT_FRAME = ": keep-alive\n";

/** One server-sent event. */
export function frame(data: string, event?: string): string {
  return `${event ? `event: ${event}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;
}
