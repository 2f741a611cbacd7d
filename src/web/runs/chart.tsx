import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { useShared } from "../lib/shared.ts";
import { theme } from "../lib/theme.ts";

/** From this many points on, a running mean is drawn over them. */
const NOISY_FROM = 20;

export interface Curve {
  title: string;
  format(value: number): string;
  steps: number[];
  values: number[];
}

export function Chart({ curve }: { curve: Curve }): VNode {
  const { title, format, steps, values } = curve;
  const holder = useRef<HTMLDivElement>(null);
  const [pointed, setPointed] = useState<number | null>();
  const isNoisy = values.length >= NOISY_FROM;

  useEffect(() => {
    const element = holder.current!;
    const drawing = import("./draw-curve.ts").then(({ drawCurve }) =>
      drawCurve(element, curve, { withMean: isNoisy, onPoint: setPointed }),
    );
    return () => void drawing.then((remove) => remove());
  }, [steps.length, values.at(-1), useShared(theme)]);

  const at = Math.min(pointed ?? Infinity, values.length - 1);
  return (
    <figure class="card chart">
      <figcaption class="line spread">
        <strong class="clip">
          {title}
          {isNoisy && <span class="muted small"> with its running mean</span>}
        </strong>
        <span class="reading">
          {format(values[at]!)} <span class="muted small">at step {steps[at]}</span>
        </span>
      </figcaption>
      <div
        ref={holder}
        class="plot"
        role="img"
        aria-label={`${title}, from ${format(values[0]!)} to ${format(values.at(-1)!)}`}
      />
    </figure>
  );
}
