import { spend } from "../limits.ts";
import { itemsOf, iterate } from "../python/collections.ts";
import { concat, type Text } from "../python/text.ts";
import { isTruthy, Stream, type Value } from "../python/values.ts";
import type { Expression, ForLoop, Statement } from "../syntax/tree.ts";
import { compileExpression } from "./expressions.ts";
import { callForOutput, type Execute, type Frame, type Jump, newFrame } from "./frame.ts";
import { LoopState } from "./loop-state.ts";
import { Scope } from "./scope.ts";
import { compileTarget } from "./targets.ts";

export type CompileBlock = (statements: Statement[], scope: Scope) => Execute;
type RunLoop = (frame: Frame, iterable: Value, depth: number, recurse?: (items: Value) => Value) => Jump;

export function compileFor(node: ForLoop, scope: Scope, compileBlock: CompileBlock): Execute {
  const iterable = compileExpression(node.iterable, scope);
  if (!node.recursive) {
    const loop = scope.postpone(() => compileLoop(node, scope, compileBlock));
    return (frame) => loop.compiled(frame, iterable(frame), 0);
  }
  const own = new Scope(scope, true);
  const loop = scope.postpone(() => compileLoop(node, own, compileBlock));
  function descend(outer: Frame, items: Value, depth: number): Text {
    return callForOutput(newFrame(outer.run, own.layout.size, outer), (frame) =>
      loop.compiled(frame, items, depth, (children) => descend(outer, children, depth + 1)),
    );
  }
  return (frame) => {
    const text = descend(frame, iterable(frame), 0);
    frame.run.output = concat(frame.run.output, text);
    return undefined;
  };
}

function compileLoop(node: ForLoop, outer: Scope, compileBlock: CompileBlock): RunLoop {
  const select = node.condition ? compileSelection(node, node.condition, new Scope(outer)) : everyItem;
  const scope = new Scope(outer);
  scope.inLoop = true;
  const loopSlot = scope.declare("loop").slot;
  const assign = compileTarget(node.target, scope, "declare");
  const body = scope.close(compileBlock(node.body, scope));
  const elseScope = new Scope(outer);
  const otherwise = elseScope.close(compileBlock(node.otherwise, elseScope));

  return (frame, iterable, depth, recurse) => {
    const loop = new LoopState(select(frame, iterable), depth, recurse);
    // Jinja runs `else` unless some pass reached the end of the body, so a `break` or `continue` does not count.
    let hasFinishedPass = false;
    while (loop.has(loop.index + 1)) {
      frame.slots[loopSlot] = loop;
      assign(frame, loop.items[++loop.index]);
      const jump = body(frame);
      if (jump === "break") break;
      hasFinishedPass ||= jump === undefined;
    }
    return hasFinishedPass ? undefined : otherwise(frame);
  };
}

function everyItem(_: Frame, iterable: Value): Value[] | Iterator<Value> {
  return iterable instanceof Stream ? iterable.iterator : itemsOf(iterable);
}

function compileSelection({ target, line }: ForLoop, condition: Expression, scope: Scope): typeof everyItem {
  const assign = compileTarget(target, scope, "declare");
  const test = scope.close(compileExpression(condition, scope));
  const steps = scope.weight;
  return function* (frame, iterable) {
    for (const item of iterate(iterable)) {
      spend(steps);
      frame.run.line = line;
      assign(frame, item);
      if (isTruthy(test(frame))) yield item;
    }
  };
}
