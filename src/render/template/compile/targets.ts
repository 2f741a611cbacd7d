import { fail } from "../errors.ts";
import { unpack } from "../python/collections.ts";
import { Namespace } from "../python/values.ts";
import type { Target } from "../syntax/tree.ts";
import type { Assign } from "./frame.ts";
import type { Scope } from "./scope.ts";

/** `set` writes to a variable; `for` and `with` declare a new one. */
export function compileTarget(target: Target, scope: Scope, mode: "write" | "declare"): Assign {
  if (target.type === "name") {
    const { slot } = scope[mode](target.name);
    return (frame, value) => {
      frame.slots[slot] = value;
    };
  }
  if (target.type === "field") {
    const read = scope.read(target.namespace);
    return (frame, value) => {
      const namespace = read(frame);
      if (!(namespace instanceof Namespace))
        fail(`${target.namespace} is not a namespace, so it cannot be assigned to`);
      namespace.attributes.byHash.set(target.name, value);
    };
  }
  const assignments = target.targets.map((inner) => compileTarget(inner, scope, mode));
  return (frame, value) => {
    const items = unpack(value, assignments.length);
    for (let index = 0; index < items.length; index++) assignments[index]!(frame, items[index]);
  };
}
