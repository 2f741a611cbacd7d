import type { VNode } from "preact";
import { memo } from "preact/compat";
import { useEffect, useRef, useState } from "preact/hooks";
import { type Palette, readingAt, type Strand, tintOf } from "./colouring.ts";

/** A guess, for the height of a block that has not been drawn yet. */
const TOKENS_IN_LINE = 18;

/** Unicode has a picture for each of the first 32 control characters. */
function visible(piece: string): string {
  return piece.replace(/\p{Cc}/gu, (character) => {
    if (character === "\n") return "↵\n";
    return character < " " ? String.fromCharCode(0x2400 + character.charCodeAt(0)) : "␦";
  });
}

interface BlockProps {
  strand: Strand;
  from: number;
  to: number;
  /** The position in the branch of the strand's first token. */
  offset: number;
  palette: Palette;
  isEager: boolean;
  /** A position in the branch, if it is within this block. */
  selected: number | undefined;
}

/** A few hundred tokens, drawn only once they come near the screen. */
function Block({ strand, from, to, offset, palette, isEager, selected }: BlockProps): VNode {
  const element = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(isEager);
  useEffect(() => {
    if (isNear) return;
    const observer = new IntersectionObserver((entries) => setNear(entries.at(-1)!.isIntersecting), {
      rootMargin: "800px",
    });
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, [isNear]);

  function tokenAt(index: number): VNode {
    const id = strand.ids[index]!;
    const piece = strand.pieces?.[index];
    const [hue, strength] = tintOf(readingAt(strand, index), palette);
    const kinds = [
      hue,
      palette.special.has(id) && "special",
      !piece && "unspelled",
      piece?.includes("\n") && "breaks",
      offset + index === selected && "selected",
    ];
    return (
      <span
        key={index}
        class={kinds.filter(Boolean).join(" ")}
        style={strength ? { "--strength": strength.toFixed(2) } : undefined}
        data-at={offset + index}
      >
        {piece ? visible(piece) : piece === "" ? "◌" : id}
      </span>
    );
  }

  const isDrawn = isNear || selected !== undefined;
  return (
    <div ref={element} style={isDrawn ? undefined : { height: `${Math.ceil((to - from) / TOKENS_IN_LINE)}lh` }}>
      {isDrawn && Array.from({ length: to - from }, (_, index) => tokenAt(from + index))}
    </div>
  );
}

export const TokenBlock = memo(Block);
