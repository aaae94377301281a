// Recognizes counted loops, such as `for (let i = 0; i < n; i++)`. Their bounds decide whether they are
// unrolled, remove the checks on their indices, and size the tapes of their gradients.
import type { AnyNode, ForStatement } from 'acorn';
import { isBounded, type Range, spanning } from '../ir/range.ts';
import { isWhole, rangeOf } from './arithmetic.ts';
import type { Context } from './context.ts';
import { evaluate } from './expressions.ts';
import type { Scope } from './scope.ts';
import { type Cell, isNumeric, type Term } from './terms.ts';

/** A variable that moves by a fixed step toward a limit. */
export interface Counter {
  readonly cell: Cell;
  readonly step: number;
  /** The step, as the loop's update would find it at this point. */
  stepNow(): number | undefined;
  limit(): Term;
  readonly isInclusive: boolean;
}

export interface Bounds {
  /** The counter's range in the loop's body. */
  readonly range: Range;
  readonly maxIterations: number;
}

const partsOfCondition = (node: AnyNode): AnyNode[] =>
  node.type === 'LogicalExpression' && node.operator === '&&'
    ? [node.left, node.right].flatMap(partsOfCondition)
    : [node];

const isName = (node: AnyNode, name: string): boolean => node.type === 'Identifier' && node.name === name;

/** How far `i++`, `i--`, `i += k` or `i -= k` moves the variable. */
function stepOf(update: AnyNode, name: string, scope: Scope): number | undefined {
  if (update.type === 'UpdateExpression' && isName(update.argument, name))
    return update.operator === '++' ? 1 : -1;
  if (update.type !== 'AssignmentExpression' || !isName(update.left, name)) return undefined;
  const size = scope.context.attemptDynamic(() => evaluate(update.right, scope)).result;
  if (typeof size !== 'number') return undefined;
  return update.operator === '+=' ? size : update.operator === '-=' ? -size : undefined;
}

/**
 * This is only a guess. While the loop is evaluated, LoopState confirms that the counter behaves as guessed.
 */
export function counterOf({ test, update }: ForStatement, scope: Scope): Counter | undefined {
  if (!test || !update) return undefined;
  const updates = update.type === 'SequenceExpression' ? update.expressions : [update];
  for (const part of partsOfCondition(test)) {
    if (
      part.type !== 'BinaryExpression' ||
      !/^[<>]=?$/.test(part.operator) ||
      part.left.type !== 'Identifier'
    )
      continue;
    const { name } = part.left;
    const cell = scope.find(name);
    const stepNow = (): number | undefined => updates.map((each) => stepOf(each, name, scope)).find(Boolean);
    const step = stepNow();
    if (!cell || !step || step > 0 !== part.operator.startsWith('<')) continue;
    return {
      cell,
      step,
      stepNow,
      limit: () => evaluate(part.right, scope),
      isInclusive: part.operator.endsWith('='),
    };
  }
  return undefined;
}

/** The furthest value that passes the test, as far as can be told now. */
export function furthestValue(context: Context, { step, limit, isInclusive }: Counter): number {
  const term = context.attemptDynamic(limit).result;
  if (!isNumeric(term) || !isWhole(term)) return step * Infinity;
  return (step > 0 ? rangeOf(term).max : rangeOf(term).min) - (isInclusive ? 0 : Math.sign(step));
}

export function boundsOf(context: Context, counter?: Counter): Bounds | undefined {
  const start = counter?.cell.term;
  if (!counter || !isNumeric(start) || !isWhole(start) || !isWhole(counter.step)) return undefined;
  const range = spanning(
    counter.step > 0 ? rangeOf(start).min : rangeOf(start).max,
    furthestValue(context, counter),
  );
  return isBounded(range)
    ? { range, maxIterations: Math.floor((range.max - range.min) / Math.abs(counter.step)) + 1 }
    : undefined;
}
