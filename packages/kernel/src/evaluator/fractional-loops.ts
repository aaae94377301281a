// Loops such as `for (let t = 0; t < 1; t += 0.01)`. How often one runs depends on how its counter is rounded, so
// its values are listed in double precision, as JavaScript has them, and the loop then counts through that list.
import type { ForStatement } from 'acorn';
import { MAX_ARRAY_LENGTH } from '../limits.ts';
import { isWhole } from './arithmetic.ts';
import { getElement, listOf } from './arrays.ts';
import type { Counter } from './counters.ts';
import type { Loop } from './loops.ts';
import type { Numeric } from './terms.ts';

/** Thrown when the body turns out to move the counter or its limit. */
export class NotCounted extends Error {}

/** Ends with the first value that fails the test. */
function valuesOf(start: number, limit: number, { step, isInclusive }: Counter): number[] | undefined {
  const passes = (value: number): boolean =>
    (step > 0 ? value < limit : value > limit) || (isInclusive && value === limit);
  const values = [start];
  for (let value = start; passes(value); values.push(value)) {
    if (values.length === MAX_ARRAY_LENGTH) return undefined;
    value += step;
  }
  return values;
}

/** The same loop with a whole counter, if its own is a fraction that runs between constants. */
export function withWholeCounter(loop: Loop): Loop | undefined {
  const { counter, scope } = loop;
  const { context } = scope;
  const { test, update } = loop.node as ForStatement;
  if (
    !counter ||
    test?.type !== 'BinaryExpression' ||
    test.left.type !== 'Identifier' ||
    update?.type === 'SequenceExpression'
  )
    return undefined;
  const { name } = test.left;
  const currentLimit = (): unknown => context.attemptDynamic(counter.limit).result;
  const [start, limit] = [counter.cell.term, currentLimit()];
  if (typeof start !== 'number' || typeof limit !== 'number' || [start, limit, counter.step].every(isWhole))
    return undefined;
  const values = valuesOf(start, limit, counter);
  if (!values) return undefined;

  const [list, index, count] = [listOf(context, values), context.cell(0), values.length - 1];
  return {
    ...loop,
    test: () => context.math.compare('lt', index.term as Numeric, count),
    body(current) {
      const before = current.read(name);
      loop.body(current);
      if (current.read(name) !== before || currentLimit() !== limit || counter.stepNow() !== counter.step)
        throw new NotCounted();
    },
    advance(current) {
      context.assign(index, context.math.combine('add', index.term as Numeric, 1));
      current.write(name, getElement(context, list, index.term as Numeric));
    },
    counter: { cell: index, step: 1, stepNow: () => 1, limit: () => count, isInclusive: false },
  };
}
