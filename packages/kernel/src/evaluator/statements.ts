// Evaluates statements.
import type { AnyNode, Statement, SwitchStatement, VariableDeclaration } from 'acorn';
import { reject } from '../errors.ts';
import { evaluate, located } from './expressions.ts';
import { isJumping, jump, unlessJumping, withTarget } from './jumps.ts';
import { executeLoop, isLoop } from './loops.ts';
import { binary, toCondition } from './operators.ts';
import { bind } from './patterns.ts';
import type { Scope } from './scope.ts';
import { type Condition, NEVER } from './terms.ts';

export function execute(node: Statement, scope: Scope, labels: readonly string[] = []): void {
  located(node, scope, () => executeUnlocated(node, scope, labels));
}

function executeUnlocated(node: Statement, scope: Scope, labels: readonly string[]): unknown {
  const { context, frame } = scope;
  if (isLoop(node)) return executeLoop(node, scope, labels);
  switch (node.type) {
    case 'ExpressionStatement':
      return evaluate(node.expression, scope);
    case 'VariableDeclaration':
      return declare(node, scope);
    case 'BlockStatement':
      return executeBlock(node.body, scope.enter(node));
    case 'IfStatement': {
      const side = (statement?: Statement | null) => (): undefined =>
        void (statement && execute(statement, scope));
      return context.branch(
        toCondition(context, evaluate(node.test, scope)),
        side(node.consequent),
        side(node.alternate),
      );
    }
    case 'SwitchStatement':
      return executeSwitch(node, scope);
    case 'LabeledStatement':
      return withTarget(scope, 'break', [node.label.name], () =>
        execute(node.body, scope, [...labels, node.label.name]),
      );
    case 'BreakStatement':
      return jump(scope, 'break', node.label?.name);
    case 'ContinueStatement':
      return jump(scope, 'continue', node.label?.name);
    case 'ReturnStatement':
      context.assign(frame.result, node.argument ? evaluate(node.argument, scope) : undefined);
      return jump(scope, 'return');
    case 'ThrowStatement':
      context.fail(
        'functionThrew',
        'the function always throws here. Check the values that it captures, and the shapes of its inputs',
      );
      context.assign(frame.result, NEVER);
      return jump(scope, 'return');
    case 'FunctionDeclaration':
    case 'EmptyStatement':
    case 'DebuggerStatement':
      return;
    case 'TryStatement':
      return reject(
        '`try` is not supported, because a row that throws stops. Test for the bad case with `if`',
      );
    default:
      return reject(
        `a ${node.type === 'ClassDeclaration' ? 'class' : '`with` statement'} is not supported. Use plain objects and functions`,
      );
  }
}

export function declare({ kind, declarations }: VariableDeclaration, scope: Scope): void {
  if (kind.endsWith('using'))
    reject('`using` is not supported, since a kernel holds no resources. Use `const`');
  for (const { id, init } of declarations) {
    if (init || kind !== 'var') bind(id, init ? evaluate(init, scope) : undefined, scope);
  }
}

function hoistFunctions(statements: readonly AnyNode[], scope: Scope): void {
  for (const node of statements) {
    if (node.type === 'FunctionDeclaration' && node.id) {
      scope.write(node.id.name, { kind: 'closure', birth: scope.context.now(), node, scope });
    }
  }
}

export function executeBlock(statements: readonly Statement[], scope: Scope): void {
  hoistFunctions(statements, scope);
  executeFrom(0, statements, scope);
}

function executeFrom(start: number, statements: readonly Statement[], scope: Scope): void {
  for (let position = start; position < statements.length; position++) {
    execute(statements[position], scope);
    if (isJumping(scope) === false) continue;
    unlessJumping(scope, () => executeFrom(position + 1, statements, scope));
    return;
  }
}

// Each way in is followed on its own through the cases that it falls into, so a case sees only its own path.
function executeSwitch(node: SwitchStatement, outer: Scope): void {
  const { context } = outer;
  const discriminant = evaluate(node.discriminant, outer);
  const scope = outer.enter(node);
  const statementsFrom = (first: number): Statement[] =>
    node.cases.slice(first).flatMap(({ consequent }) => consequent);
  const enterAt = (first: number): undefined =>
    void (first >= 0 && executeFrom(0, statementsFrom(first), scope));
  const tryFrom = (position: number): undefined => {
    if (position === node.cases.length) return enterAt(node.cases.findIndex(({ test }) => !test));
    const { test } = node.cases[position];
    const matches = test ? (binary(context, '===', discriminant, evaluate(test, scope)) as Condition) : false;
    context.branch(
      matches,
      () => enterAt(position),
      () => tryFrom(position + 1),
    );
  };
  hoistFunctions(statementsFrom(0), scope);
  withTarget(scope, 'break', [''], () => tryFrom(0));
}
