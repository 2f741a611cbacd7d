import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Colouring, paletteOf, type Strand } from "./colouring.ts";
import { layOut } from "./layout.ts";
import { Legend } from "./legend.tsx";
import { TokenBlock } from "./token-block.tsx";
import "./tokens.css";

const EAGER_TOKENS = 900;
const MOVES: Record<string, number> = {
  ArrowLeft: -1,
  ArrowRight: 1,
  ArrowUp: -20,
  ArrowDown: 20,
  Home: -Infinity,
  End: Infinity,
};

interface FieldProps {
  strands: readonly Strand[];
  colouring: Colouring;
  special?: readonly number[];
  /** Shows the token that is pointed at: `index` in its strand, and `position` among all. */
  inspect(strand: Strand, index: number, position: number): ComponentChildren;
}

/** To a keyboard and a screen reader it is a slider over positions, so that a long branch is one stop, not thousands. */
export function TokenField({ strands, colouring, special, inspect }: FieldProps): VNode {
  const placed = useMemo(() => layOut(strands), [strands]);
  const palette = useMemo(() => paletteOf(strands, colouring, special ?? []), [strands, colouring, special]);
  const last = strands.reduce((sum, { ids }) => sum + ids.length, -1);
  const [chosen, choose] = useState<{ position: number; reveal?: ScrollLogicalPosition }>();
  const replies = placed.flatMap(({ strand: { ids, logprobs }, offset }) =>
    logprobs.length > 0 ? offset + ids.length - logprobs.length : [],
  );
  const position = Math.min(last, chosen?.position ?? replies[0] ?? 0);
  const { strand, offset } = placed.findLast((at) => at.offset <= position)!;
  const field = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    if (chosen?.reveal) field.current!.querySelector(".selected")?.scrollIntoView({ block: chosen.reveal });
  }, [chosen]);

  function point({ target }: Event): void {
    const { at } = (target as HTMLElement).dataset;
    if (at !== undefined && Number(at) !== position) choose({ position: Number(at) });
  }

  function move(event: KeyboardEvent): void {
    const by = MOVES[event.key];
    if (by === undefined || event.altKey) return;
    event.preventDefault();
    choose({ position: Math.max(0, Math.min(last, position + by)), reveal: "nearest" });
  }

  function showNextReply(): void {
    const next = chosen && replies.find((start) => start > position);
    choose({ position: next ?? replies[0]!, reveal: "center" });
  }

  return (
    <div class="token-view">
      <div
        ref={field}
        class={`card token-field by-${colouring}`}
        role="slider"
        tabIndex={0}
        aria-label="Tokens"
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={position}
        aria-valuetext={`Token ${position}: ${strand.pieces?.[position - offset] || strand.ids[position - offset]}`}
        onPointerMove={point}
        onClick={point}
        onKeyDown={move}
      >
        {placed.map(({ strand, offset, blocks }, index) => (
          <div key={index} class="strand">
            {strand.role && <div class={`role ${strand.role}`}>{strand.role}</div>}
            <div class="blocks">
              {blocks.map(({ from, to }) => {
                const selected = position >= offset + from && position < offset + to ? position : undefined;
                return (
                  <TokenBlock
                    key={from}
                    {...{ strand, from, to, offset, palette, selected }}
                    isEager={offset + from < EAGER_TOKENS}
                  />
                );
              })}
            </div>
          </div>
        ))}
      </div>
      <div class="card inspector">
        {inspect(strand, position - offset, position)}
        <Legend palette={palette} />
        {strands.length > 1 && replies.length > 0 && (
          <button type="button" class="minor" onClick={showNextReply}>
            Go to the next reply
          </button>
        )}
      </div>
    </div>
  );
}
