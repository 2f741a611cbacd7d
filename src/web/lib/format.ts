import type { Signal } from "../../store/feedback.ts";
import type { Message } from "../../trace/message.ts";

const NONE = "–";
const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

type Maybe = number | null | undefined;

export function whole(value: Maybe): string {
  return typeof value === "number" ? WHOLE.format(value) : NONE;
}

export function decimal(value: Maybe): string {
  if (typeof value !== "number") return NONE;
  return (value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential(1) : SHORT.format(value + 0)).replace(/^-/, "−");
}

export function percent(share: Maybe): string {
  return typeof share === "number" ? `${decimal(Math.round(share * 1000) / 10)}%` : NONE;
}

export function signed(value: number, format: (value: number) => string = decimal): string {
  return (value > 0 ? "+" : "") + format(value);
}

/** Shares are shown as percentages, and anything else as it is. */
export function formatOf(metric = ""): (value: Maybe) => string {
  return /accuracy$|^pass@/.test(metric) ? percent : decimal;
}

export function range(
  interval: [number, number] | null | undefined,
  format: (value: number) => string,
): string | undefined {
  return interval ? `95%: ${format(interval[0])} to ${format(interval[1])}` : undefined;
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${whole(count)} ${count === 1 ? noun : plural}`;
}

export function duration(ms: Maybe): string {
  if (typeof ms !== "number") return NONE;
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 9950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** `max_turns` and `maxTurns` both become "max turns". */
export function inWords(name: string): string {
  return name.replace(/_|(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
}

/** A hub id without its owner, or a path without its folders. */
export function lastPart(name: string): string {
  return name.split(/[\\/]/).at(-1) || name;
}

export function versionName(version: { adapter: string; number: number } | undefined): string {
  return version?.number ? `${version.adapter}@${version.number}` : "base model";
}

export function signalText(signal: Signal): string {
  if ("text" in signal) return signal.text;
  if (signal.kind === "reward") return `Reward of ${decimal(signal.score)}`;
  return signal.score > 0 ? "Thumbs up" : "Thumbs down";
}

/** The start of a message, for a title or a label. */
export function gistOf({ content, toolCalls = [] }: Message): string {
  const text = typeof content === "string" ? content : content.find((part) => part.type === "text")?.text;
  return text?.trim().slice(0, 160) || toolCalls.map(({ name }) => `${name}(…)`).join(", ") || "(no text)";
}
