import type { ComponentChildren, VNode } from "preact";

export type Tone = "good" | "bad" | "warn" | "accent" | "plain";

const STATUS_TONES: Record<string, Tone> = {
  trained: "good",
  finished: "good",
  better: "good",
  pending: "accent",
  running: "accent",
  refused: "warn",
  stopped: "warn",
  failed: "bad",
  worse: "bad",
};

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Status({ status }: { status: string }): VNode {
  return <span class={`badge status ${STATUS_TONES[status] ?? "plain"}`}>{status}</span>;
}
