// Loaded only where a chart is shown, since uPlot is a third of the application.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Curve } from "./chart.tsx";

const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5].flatMap((unit) => [unit, 2 * unit, 5 * unit]);

function runningMean(values: number[]): number[] {
  const reach = Math.min(50, Math.ceil(values.length / 16));
  return values.map((_, at) => {
    const near = values.slice(Math.max(0, at - reach), at + reach + 1);
    return near.reduce((sum, value) => sum + value, 0) / near.length;
  });
}

/** Fills `element` until the result is called. `onPoint` gets the index of the value under the pointer. */
export function drawCurve(
  element: HTMLElement,
  { format, steps, values }: Curve,
  { withMean, onPoint }: { withMean: boolean; onPoint(index: number | null | undefined): void },
): () => void {
  // A canvas cannot read CSS variables, so the element's own colours carry the theme to it.
  const { color, caretColor: line, outlineColor: faint, borderTopColor: rule, fontFamily } = getComputedStyle(element);
  const axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false }, grid: { stroke: rule, width: 1 } };
  const bold = { stroke: line, width: 2, points: { show: !withMean, size: 6, fill: line } };
  const size = (): { width: number; height: number } => ({ width: element.clientWidth, height: element.clientHeight });
  const options: uPlot.Options = {
    ...size(),
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    // For nothing but zeros uPlot would run the axis to 100, which for an accuracy is 10,000%.
    scales: { x: { time: false }, y: values.every((value) => value === 0) ? { range: [0, 1] } : {} },
    axes: [
      { ...axis, size: 26, grid: { show: false }, incrs: WHOLE_STEPS },
      { ...axis, size: 52, values: (_, ticks) => ticks.map((tick) => format(tick)) },
    ],
    series: withMean ? [{}, { stroke: faint, width: 1, points: { show: false } }, bold] : [{}, bold],
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx)] },
  };
  const plot = new uPlot(options, withMean ? [steps, values, runningMean(values)] : [steps, values], element);
  const resizing = new ResizeObserver(() => plot.setSize(size()));
  resizing.observe(element);
  return () => {
    resizing.disconnect();
    plot.destroy();
  };
}
