import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { useShared } from "../lib/shared.ts";
import { theme } from "../lib/theme.ts";

const HEIGHT = 180;
/** From this many points on, a running mean is drawn over them. */
const NOISY_FROM = 20;

export interface Curve {
  title: string;
  format(value: number): string;
  steps: number[];
  values: number[];
}

function runningMean(values: number[]): number[] {
  const reach = Math.min(50, Math.ceil(values.length / 16));
  return values.map((_, at) => {
    const near = values.slice(Math.max(0, at - reach), at + reach + 1);
    return near.reduce((sum, value) => sum + value, 0) / near.length;
  });
}

export function Chart({ curve }: { curve: Curve }): VNode {
  const { title, format, steps, values } = curve;
  const holder = useRef<HTMLDivElement>(null);
  const [pointed, setPointed] = useState<number | null>();
  const isNoisy = values.length >= NOISY_FROM;

  useEffect(() => {
    const element = holder.current!;
    // A canvas cannot read CSS variables, so the element's own colours carry the theme to it.
    const {
      color: text,
      caretColor: line,
      outlineColor: faint,
      borderTopColor: rule,
      fontFamily,
    } = getComputedStyle(element);
    const axis = { stroke: text, font: `11px ${fontFamily}`, ticks: { show: false }, grid: { stroke: rule, width: 1 } };
    const raw = isNoisy
      ? { stroke: faint, width: 1, points: { show: false } }
      : { stroke: line, width: 2, points: { show: true, size: 6, fill: line } };
    const options: uPlot.Options = {
      width: element.clientWidth,
      height: HEIGHT,
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: { x: { time: false } },
      axes: [
        {
          ...axis,
          size: 26,
          grid: { show: false },
          incrs: [1, 10, 100, 1e3, 1e4, 1e5].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
        },
        { ...axis, size: 52, values: (_, ticks) => ticks.map((tick) => format(tick)) },
      ],
      series: isNoisy ? [{}, raw, { stroke: line, width: 2, points: { show: false } }] : [{}, raw],
      hooks: { setCursor: [({ cursor }) => setPointed(cursor.idx)] },
    };
    const plot = new uPlot(options, isNoisy ? [steps, values, runningMean(values)] : [steps, values], element);
    const resizing = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    return () => {
      resizing.disconnect();
      plot.destroy();
    };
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
