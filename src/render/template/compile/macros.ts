import { fail } from "../errors.ts";
import { spend } from "../limits.ts";
import { asString } from "../python/text.ts";
import { Callable, Dict, isTruthy, type Keywords, tuple, type Value } from "../python/values.ts";
import type { MacroDefinition } from "../syntax/tree.ts";
import { compileExpression } from "./expressions.ts";
import { callForOutput, type Evaluate, type Frame, newFrame } from "./frame.ts";
import type { CompileBlock } from "./loops.ts";
import { Scope } from "./scope.ts";

type Invoke = (outer: Frame, args: Value[], keywords: Keywords) => Value;

/** Evaluates to the macro, bound to the frame in which it is defined. */
export function compileMacro(macro: MacroDefinition, scope: Scope, compileBlock: CompileBlock): Evaluate {
  const invoke = scope.postpone(() => compileInvocation(macro, new Scope(scope, true), compileBlock));
  const attributes = new Map<string, Value>([
    ["name", macro.name],
    ["arguments", tuple(macro.parameters.map(({ name }) => name))],
  ]);
  return (frame) => new Callable((args, keywords) => invoke.compiled(frame, args, keywords), attributes);
}

function compileInvocation(macro: MacroDefinition, scope: Scope, compileBlock: CompileBlock): Invoke {
  // A macro accepts these only if its body mentions them. A parameter of the same name hides them.
  const caller = scope.declare("caller");
  const kwargs = scope.declare("kwargs");
  const varargs = scope.declare("varargs");
  const slots = macro.parameters.map(({ name }) => scope.declare(name).slot);
  const parameters = macro.parameters.map(({ name, fallback }, index) => ({
    name,
    slot: slots[index]!,
    fallback: fallback && compileExpression(fallback, scope),
  }));
  const body = compileBlock(macro.body, scope);
  // Defaults may read the scope's variables, so those are set up before them and not with the body.
  const enter = scope.close<Evaluate>(() => undefined);
  const steps = scope.weight;

  function bindExtras(frame: Frame, args: Value[], unused: Keywords): void {
    if (caller.isRead) {
      frame.slots[caller.slot] = unused?.get("caller");
      unused?.byHash.delete("caller");
    }
    if (kwargs.isRead) frame.slots[kwargs.slot] = unused ?? new Dict();
    else if (isTruthy(unused)) fail(`macro '${macro.name}' takes no argument '${asString(unused?.keys()[0])}'`);
    if (varargs.isRead) frame.slots[varargs.slot] = tuple(args.slice(parameters.length));
    else if (args.length > parameters.length)
      fail(`macro '${macro.name}' takes at most ${parameters.length} arguments`);
  }

  return (outer, args, keywords) => {
    spend(steps);
    const frame = newFrame(outer.run, scope.layout.size, outer);
    const unused = keywords && Dict.from(keywords.entries());
    const omitted: typeof parameters = [];
    for (let index = 0; index < parameters.length; index++) {
      const parameter = parameters[index]!;
      if (index < args.length) frame.slots[parameter.slot] = args[index];
      else if (unused?.byHash.delete(parameter.name)) frame.slots[parameter.slot] = keywords?.get(parameter.name);
      else omitted.push(parameter);
    }
    bindExtras(frame, args, unused);
    return callForOutput(frame, () => {
      enter(frame);
      for (const { slot, fallback } of omitted) frame.slots[slot] = fallback?.(frame);
      return body(frame);
    });
  };
}
