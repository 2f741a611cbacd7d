import type { VNode } from "preact";
import type { Verdict } from "../../store/adapters.ts";
import { Badge } from "./badge.tsx";
import { Icon } from "./icon.tsx";

export function GateChecks({ verdict: { checks = [] } }: { verdict: Verdict }): VNode {
  return (
    <ul class="checks">
      {checks.map(({ name, passed, detail }) => (
        <li key={name}>
          <Badge tone={passed ? "good" : "bad"}>
            <Icon name={passed ? "check" : "cross"} />
            {name}
            <span class="unseen">{passed ? "passed" : "failed"}</span>
          </Badge>
          <span>{detail}</span>
        </li>
      ))}
    </ul>
  );
}
