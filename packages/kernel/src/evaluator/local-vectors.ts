// Long arrays in local memory. Nothing says in advance what an array will hold, so it starts with the narrowest
// type that could do. When that proves wrong, a hint is left for the place that made it, and the whole function is
// evaluated again.
import type { Type } from '../ir/ir.ts';
import { isWhole } from './arithmetic.ts';
import { type Context, Restart } from './context.ts';
import { isCondition, isNumeric, NEVER, type Term, type Vector } from './terms.ts';

export function localVector(
  context: Context,
  type: unknown,
  capacity: number,
  site: string,
  initial: Term,
): Vector {
  const { builder, math, hints } = context;
  const arrayOf = (element: Type) => ({ space: 'local', element, length: capacity }) as const;
  const hint = hints.get(site) as Type | undefined;
  // An array whose every element will be assigned can wait for the first of them.
  let memory = hint || initial !== NEVER ? arrayOf(hint ?? 'i64') : undefined;
  if (memory && initial !== NEVER) {
    const [blank, filler] = [memory, initial === undefined && hint === math.float ? Number.NaN : 0];
    builder.forEachIndex(capacity, (index) => builder.store(blank, index, filler));
  }

  function restartAs(storage: Type | 'cells'): never {
    hints.set(site, storage);
    throw new Restart();
  }

  const birth = context.now();
  return {
    kind: 'vector',
    birth,
    type,
    capacity,
    length: context.cell(capacity, birth),
    get: (index) => (memory ? builder.load(memory, math.as('i32', index)) : NEVER),
    set(index, term) {
      if (!isNumeric(term) && !isCondition(term)) restartAs('cells');
      const numberType = isNumeric(term) && isWhole(term) ? 'i64' : math.float;
      const needed = isCondition(term) ? 'bool' : numberType;
      memory ??= arrayOf(needed);
      if ((memory.element === 'bool') !== (needed === 'bool')) restartAs(hints.has(site) ? 'cells' : 'bool');
      if (memory.element === 'i64' && needed === math.float) {
        // Evaluation goes on, to find the other arrays that need widening before it starts again.
        hints.set(site, needed);
        context.isOutdated = true;
        memory = arrayOf(needed);
      }
      builder.store(memory, math.as('i32', index), math.as(memory.element, term));
    },
  };
}
