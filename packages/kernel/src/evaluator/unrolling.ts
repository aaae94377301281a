// Unrolls a loop, by evaluating its iterations one after another.
import { MAX_ARRAY_LENGTH, SHORT_LENGTH } from '../limits.ts';
import { unlessJumping } from './jumps.ts';
import type { Loop } from './loops.ts';
import type { Scope } from './scope.ts';

/** The most that the iterations may take together: in number, in instructions, and in steps of evaluation. */
export interface Budget {
  readonly iterations: number;
  readonly instructions: number;
  readonly steps: number;
}

/** For a loop that would also work as a loop of the IR. */
export const WORTHWHILE: Budget = { iterations: SHORT_LENGTH, instructions: 4000, steps: 30_000 };
/** For a loop that works no other way. */
export const NECESSARY: Budget = { iterations: MAX_ARRAY_LENGTH, instructions: Infinity, steps: Infinity };

class OverBudget extends Error {}

/**
 * Returns whether it could be done; if not, nothing has changed. `bound` is the most iterations that the loop can
 * have. Without one, this gives up at the first test that is decided at run time.
 */
export function unroll(loop: Loop, bound: number | undefined, budget: Budget): boolean {
  const { node, scope: loopScope } = loop;
  const { context } = loopScope;
  const { builder } = context;
  const [sizeBefore, stepsBefore] = [builder.size, context.steps];
  const hasOwnScope =
    node.type === 'ForStatement' && node.init?.type === 'VariableDeclaration' && node.init.kind !== 'var';

  // Giving up early matters in nested loops, where wasted work multiplies.
  function checkBudget(done: number): void {
    const growth = Math.max((bound ?? done) / done, 1);
    const [instructions, steps] = [builder.size - sizeBefore, context.steps - stepsBefore];
    if (
      done === budget.iterations ||
      growth * instructions > budget.instructions ||
      growth * steps > budget.steps
    )
      throw new OverBudget();
  }

  // What follows a test or a jump that is decided at run time is nested in a branch. Otherwise this just loops.
  function iterateFrom(first: number, firstScope: Scope): undefined {
    let scope: Scope | undefined = firstScope;
    for (let done = first; scope; done++) {
      if (done > 0) checkBudget(done);
      const [current, depth]: [Scope, number] = [scope, context.dynamicDepth];
      loop.body(current);
      scope = undefined;
      unlessJumping(current, () => {
        const next = hasOwnScope ? current.copy() : current;
        loop.advance(next);
        const goesOn = loop.test(next);
        if (typeof goesOn !== 'boolean' && bound === undefined) throw new OverBudget();
        if (goesOn === true && context.dynamicDepth === depth) scope = next;
        else context.branch(goesOn, () => iterateFrom(done + 1, next));
      });
    }
  }

  if ((bound ?? 0) > budget.iterations) return false;
  try {
    context.commit(context.attempt(() => iterateFrom(0, loopScope)));
    return true;
  } catch (error) {
    if (!(error instanceof OverBudget)) throw error;
    builder.size = sizeBefore;
    return false;
  }
}
