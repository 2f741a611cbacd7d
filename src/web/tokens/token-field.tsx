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
  const [chosen, choose] = useState<{ position: number; byKey?: boolean }>();
  const firstReply = placed.find(({ strand }) => strand.logprobs.length > 0);
  const firstSampled = firstReply
    ? firstReply.offset + firstReply.strand.ids.length - firstReply.strand.logprobs.length
    : 0;
  const position = Math.min(last, chosen?.position ?? firstSampled);
  const { strand, offset } = placed.findLast((at) => at.offset <= position)!;
  const field = useRef<HTMLDivElement>(null);

  useLayoutEffect(() => {
    if (chosen?.byKey) field.current!.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }, [chosen]);

  function point({ target }: Event): void {
    const { at } = (target as HTMLElement).dataset;
    if (at !== undefined && Number(at) !== position) choose({ position: Number(at) });
  }

  function move(event: KeyboardEvent): void {
    const by = MOVES[event.key];
    if (by === undefined || event.altKey) return;
    event.preventDefault();
    choose({ position: Math.max(0, Math.min(last, position + by)), byKey: true });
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
      </div>
    </div>
  );
}
