import type { VNode } from "preact";
import type { TokenExperts } from "../../server/dashboard/tokens.ts";
import { apiPath, useApi } from "../lib/api.ts";
import { decimal, percent, signed, whole } from "../lib/format.ts";
import { Facts } from "../ui/figures.tsx";
import { Loaded } from "../ui/states.tsx";
import { readingAt, type Strand } from "./colouring.ts";

export function TokenFacts({ strand, index, position }: { strand: Strand; index: number; position: number }): VNode {
  const { sampled, logprob, advantage } = readingAt(strand, index);
  const piece = strand.pieces?.[index];
  const isScored = typeof logprob === "number";
  const facts = {
    id: strand.ids[index],
    position: whole(position),
    mask: sampled ? "sampled" : "prompt",
    logprob: isScored ? decimal(logprob) : undefined,
    probability: isScored ? percent(Math.exp(logprob)) : undefined,
    logprobKind: isScored ? strand.logprobKind : undefined,
    advantage: typeof advantage === "number" ? signed(advantage) : undefined,
  };
  return (
    <div class="token-facts">
      <div class="piece mono">
        {piece ? JSON.stringify(piece) : piece === "" ? "Part of a character" : "Not spelled"}
      </div>
      <Facts of={facts} />
    </div>
  );
}

export function Experts({ trace, node, token }: { trace: string; node: number; token: number }): VNode {
  const experts = useApi<TokenExperts>(apiPath(["traces", trace, "experts"], { node, token }));
  return (
    <div class="experts">
      <div class="label">Routed experts</div>
      <Loaded from={experts}>
        {({ layers }) => (
          <Facts of={Object.fromEntries(layers.map((ids, layer) => [`layer ${layer}`, ids.join(" ")]))} />
        )}
      </Loaded>
    </div>
  );
}
