// Evaluates loops. A short one is unrolled, which keeps its counter known and its arrays in registers. Any
// other becomes a loop of the IR.
import type {
  DoWhileStatement,
  ForInStatement,
  ForOfStatement,
  ForStatement,
  Statement,
  WhileStatement,
} from 'acorn';
import { MAX_ITERATIONS } from '../limits.ts';
import type { Location } from '../reader/location.ts';
import { isLibrary } from './array-methods.ts';
import { listOf } from './arrays.ts';
import type { Pass } from './context.ts';
import { boundsOf, type Counter, counterOf } from './counters.ts';
import { evaluate } from './expressions.ts';
import { NotCounted, withWholeCounter } from './fractional-loops.ts';
import { assumeNotJumping, unlessJumping, withTarget } from './jumps.ts';
import { LoopState, NeedsUnrolling } from './loop-state.ts';
import { toCondition, toNumeric } from './operators.ts';
import { bind } from './patterns.ts';
import { getProperty, keysOf } from './properties.ts';
import type { Scope } from './scope.ts';
import { declare, execute } from './statements.ts';
import type { Condition, Numeric } from './terms.ts';
import { NECESSARY, unroll, WORTHWHILE } from './unrolling.ts';

type LoopNode = ForStatement | ForOfStatement | ForInStatement | WhileStatement | DoWhileStatement;

const MAX_PASSES = 12;

/** Every kind of loop in one form: `if (test) do { body; advance } while (test)`. */
export interface Loop {
  readonly node: LoopNode;
  readonly scope: Scope;
  test(scope: Scope): Condition;
  body(scope: Scope): void;
  advance(scope: Scope): void;
  readonly counter?: Counter;
}

export const isLoop = (node: Statement): node is LoopNode => /^(For|While|DoWhile)/.test(node.type);

export function executeLoop(node: LoopNode, outer: Scope, labels: readonly string[]): void {
  const body = (scope: Scope): unknown =>
    withTarget(scope, 'continue', ['', ...labels], () => execute(node.body, scope));
  const loop =
    node.type === 'ForOfStatement' || node.type === 'ForInStatement'
      ? overElements(node, outer, body)
      : withTest(node, outer, body);
  const counted = withWholeCounter(loop);
  try {
    if (counted) outer.context.commit(outer.context.attempt(() => enter(counted)));
    else enter(loop);
  } catch (error) {
    if (!(error instanceof NotCounted)) throw error;
    enter(loop);
  }
}

function enter(loop: Loop): void {
  const { node, scope } = loop;
  withTarget(scope, 'break', [''], () => {
    const isEntered = node.type === 'DoWhileStatement' || loop.test(scope);
    scope.context.branch(isEntered, () => void run(loop));
  });
}

function withTest(
  node: ForStatement | WhileStatement | DoWhileStatement,
  outer: Scope,
  body: Loop['body'],
): Loop {
  const scope = outer.enter(node);
  const { init = undefined, update = undefined } = node.type === 'ForStatement' ? node : {};
  if (init?.type === 'VariableDeclaration') declare(init, scope);
  else if (init) evaluate(init, scope);
  return {
    node,
    scope,
    test: (current) => !node.test || toCondition(scope.context, evaluate(node.test, current)),
    body,
    advance: (current) => update && evaluate(update, current),
    counter: node.type === 'ForStatement' ? counterOf(node, scope) : undefined,
  };
}

function overElements(node: ForOfStatement | ForInStatement, scope: Scope, body: Loop['body']): Loop {
  const { context } = scope;
  const subject = evaluate(node.right, scope);
  const array = node.type === 'ForOfStatement' ? subject : listOf(context, keysOf(context, subject));
  const index = context.cell(0);
  const length = (): Numeric => toNumeric(context, getProperty(context, array, 'length'));
  const { left } = node;
  return {
    node,
    scope,
    test: () => context.math.compare('lt', index.term as Numeric, length()),
    body() {
      const inner = scope.enter(node);
      bind(
        left.type === 'VariableDeclaration' ? left.declarations[0].id : left,
        getProperty(context, array, index.term),
        inner,
      );
      body(inner);
    },
    advance: () => context.assign(index, context.math.combine('add', index.term as Numeric, 1)),
    counter: { cell: index, step: 1, stepNow: () => 1, limit: length, isInclusive: false },
  };
}

function run(loop: Loop): void {
  const { context } = loop.scope;
  const bound = boundsOf(context, loop.counter)?.maxIterations;
  const site = context.site(loop.node.start, bound);
  if (!context.rolledLoops.has(site) && unroll(loop, bound, WORTHWHILE)) return;
  context.rolledLoops.add(site);
  try {
    context.commit(context.attempt(() => roll(loop)));
  } catch (error) {
    if (!(error instanceof NeedsUnrolling && unroll(loop, bound, NECESSARY))) throw error;
  }
}

/**
 * Evaluates the body again and again, until it is known what the loop changes and what those things can hold.
 */
function roll(loop: Loop): void {
  const { scope } = loop;
  const { context } = scope;
  const { builder } = context;
  const state = new LoopState(context, loop.counter);
  const sizeBefore = builder.size;
  const outer = context.pass;
  let forgivesUndefined = true;
  for (let passes = 0; passes < MAX_PASSES; passes++) {
    builder.size = sizeBefore;
    const pass: Pass = { outer, start: state.start, forgivesUndefined, hasUsedUndefined: false };
    const { fragment, result, assignments } = context.attemptPass(pass, () => iterateOnce(loop, state, pass));
    if (state.widen(assignments)) continue;
    if (pass.hasUsedUndefined && !outer?.forgivesUndefined) {
      // No iteration sets the variable after all. One more pass finds the place, and refuses it.
      forgivesUndefined = false;
      continue;
    }
    if (outer) outer.hasUsedUndefined ||= pass.hasUsedUndefined;

    state.checkCounter(true);
    state.save();
    const condition = context.math.as('bool', result);
    builder.appendLoop({
      body: fragment.block,
      condition,
      maxIterations: state.maxIterations,
      location: locationOf(loop),
    });
    state.loadAfterLoop();
    return;
  }
  throw new NeedsUnrolling(
    'a variable keeps changing its shape in this loop. Give it the same length and keys in every iteration',
  );
}

/** Returns whether the loop goes on. */
function iterateOnce(loop: Loop, state: LoopState, pass: Pass): Condition {
  const { scope } = loop;
  const { context } = scope;
  const { builder } = context;
  pass.count = state.loadInLoop();
  assumeNotJumping(scope);
  const iterations = builder.op.add(builder.read(context.iterations), 1);
  builder.write(context.iterations, iterations);
  builder.check(builder.op.le(iterations, MAX_ITERATIONS), 'loopLimit');

  const goesOn = context.cell(false);
  loop.body(scope);
  state.confirmCounter(0);
  unlessJumping(scope, () => {
    loop.advance(scope);
    state.confirmCounter(1);
    context.assign(goesOn, loop.test(scope));
    state.confirmCounter(1);
    state.checkCounter(goesOn.term as Condition);
  });
  state.save();
  return goesOn.term as Condition;
}

function locationOf({ node, scope: { context, source } }: Loop): Location | undefined {
  return [...context.calls, { source, node }].findLast((location) => !isLibrary(location.source.original));
}
