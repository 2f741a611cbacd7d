import type { VNode } from "preact";
import { signed } from "../lib/format.ts";
import type { Palette } from "./colouring.ts";

export function Legend({ palette: { colouring, scale } }: { palette: Palette }): VNode {
  if (colouring === "mask") {
    return (
      <div class="legend small">
        <span class="key sampled">Sampled: the loss falls here</span>
        <span class="key given">Prompt: context only</span>
      </div>
    );
  }
  if (colouring === "advantage" && scale === 0) {
    return (
      <p class="legend muted small">
        No token has an advantage. A reply gets them from feedback, or from GRPO if its group's rewards differ.
      </p>
    );
  }
  const ends =
    colouring === "logprob"
      ? ["Certain", "Unlikely"]
      : [`${signed(-scale)} discouraged`, `encouraged ${signed(scale)}`];
  return (
    <div class="legend small">
      <div class={`ramp ${colouring}`} />
      <div class="line spread muted">
        {ends.map((end) => (
          <span key={end}>{end}</span>
        ))}
      </div>
    </div>
  );
}
