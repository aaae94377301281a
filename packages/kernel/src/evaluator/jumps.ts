// `break`, `continue` and `return`. The IR has no jumps, so a jump sets its target's flag, and the code that
// it would skip runs only while no flag is set.
import type { JumpTarget, Scope } from './scope.ts';
import type { Condition } from './terms.ts';

const flagsOf = ({ frame }: Scope): Condition[] => frame.targets.map(({ flag }) => flag.term as Condition);

export const isJumping = (scope: Scope): Condition =>
  flagsOf(scope).reduce((a, b) => scope.context.math.or(a, b), false);

/** Evaluates `body` with a target for jumps at its end. Returns whether it jumped there. */
export function withTarget(
  scope: Scope,
  kind: JumpTarget['kind'],
  labels: readonly string[],
  body: () => void,
): Condition {
  const flag = scope.context.cell(false);
  scope.frame.targets.push({ kind, labels, flag });
  try {
    body();
    return flag.term as Condition;
  } finally {
    scope.frame.targets.pop();
  }
}

export function jump(scope: Scope, kind: JumpTarget['kind'], label = ''): void {
  const target = scope.frame.targets.findLast(
    (each) => each.kind === kind && each.labels.includes(label),
  ) as JumpTarget;
  scope.context.assign(target.flag, true);
}

/** Records that no jump is under way. */
export function assumeNotJumping({ context, frame }: Scope): void {
  for (const { flag } of frame.targets) if (flag.term !== false) context.assign(flag, false);
}

/** Records that some jump is under way. If only one can be, that shows when every path returns. */
function assumeJumping({ context, frame }: Scope): undefined {
  const possible = frame.targets.filter(({ flag }) => flag.term !== false);
  if (possible.length === 1) context.assign(possible[0].flag, true);
}

export function unlessJumping(scope: Scope, evaluate: () => void): void {
  const proceed = (): undefined => {
    assumeNotJumping(scope);
    evaluate();
  };
  scope.context.branch(isJumping(scope), () => assumeJumping(scope), proceed);
}
