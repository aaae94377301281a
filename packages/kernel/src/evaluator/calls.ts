// Evaluates calls. Every call is inlined.
import { reject } from '../errors.ts';
import { MAX_CALL_DEPTH } from '../limits.ts';
import { declaredBy } from '../reader/names.ts';
import { listOf } from './arrays.ts';
import { builtinFor } from './builtins.ts';
import type { Context } from './context.ts';
import { evaluate, located } from './expressions.ts';
import { withTarget } from './jumps.ts';
import { bind } from './patterns.ts';
import { executeBlock } from './statements.ts';
import { type Closure, describe, is, NEVER, type Term } from './terms.ts';

export function call(context: Context, target: Term, parameters: Term[], self?: Term): Term {
  return context.forEachDefined(target, (callee) => {
    const known = builtinFor(callee);
    if (known) return known(context, parameters, self);
    if (!is(callee, 'closure'))
      reject(
        `${describe(callee)} cannot be called. Check its spelling, and that it is defined before the kernel is made`,
      );
    if (context.calls.length > MAX_CALL_DEPTH) {
      reject(
        `calls are nested more than ${MAX_CALL_DEPTH} deep. Recursion must end at a depth that is known when compiling, so a test of the data cannot end it. Move the rest into a second function, or use a loop`,
      );
    }
    return callClosure(callee, parameters, self);
  });
}

function callClosure(closure: Closure, parameters: Term[], self: Term): Term {
  const { node } = closure;
  const scope = closure.scope.enterCall();
  const { context, frame } = scope;
  if (node.async || node.generator)
    located(node, scope, () =>
      reject('async functions and generators are not supported. Use a plain function'),
    );
  if (node.type === 'FunctionExpression' && node.id) scope.declare(node.id.name, closure);
  if (node.type !== 'ArrowFunctionExpression') scope.declare('this', self);
  for (const name of declaredBy(node)) scope.declare(name, undefined);
  for (const [index, pattern] of node.params.entries()) {
    bind(
      pattern,
      pattern.type === 'RestElement' ? listOf(context, parameters.slice(index)) : parameters[index],
      scope,
    );
  }

  const { body } = node;
  if (body.type !== 'BlockStatement') return evaluate(body, scope);
  context.assign(frame.result, NEVER);
  const hasReturned = withTarget(scope, 'return', [''], () => executeBlock(body.body, scope.enter(body)));
  return context.merge(hasReturned, frame.result.term, undefined);
}
