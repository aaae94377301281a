// Evaluates expressions.
import type {
  AnyNode,
  ArrayExpression,
  AssignmentExpression,
  BinaryOperator,
  CallExpression,
  Expression,
  Literal,
  LogicalOperator,
  MemberExpression,
  Node,
  ObjectExpression,
  Property,
  SpreadElement,
  UpdateExpression,
} from 'acorn';
import { Diagnostic, reject } from '../errors.ts';
import { SHORT_LENGTH } from '../limits.ts';
import { isLibrary } from './array-methods.ts';
import { elementsOf, listOf } from './arrays.ts';
import { callLibrary, construct } from './builtins.ts';
import { call } from './calls.ts';
import { binary, concatenate, test, toCondition, toNumeric, unary } from './operators.ts';
import { bind, referenceTo } from './patterns.ts';
import { entriesOf, getProperty, structOf, toKey } from './properties.ts';
import type { Scope } from './scope.ts';
import { is, isNullish, type Term } from './terms.ts';

/** Runs the work for a node, and points at that node if the work refuses the program. */
export function located<Result>(node: Node, { context, source }: Scope, work: () => Result): Result {
  try {
    context.spend();
    return work();
  } catch (error) {
    throw error instanceof Diagnostic && !isLibrary(source.original) ? error.at({ source, node }) : error;
  }
}

export function evaluate(node: AnyNode, scope: Scope): Term {
  return located(node, scope, () => evaluateUnlocated(node, scope));
}

function evaluateUnlocated(node: AnyNode, scope: Scope): Term {
  const { context } = scope;
  switch (node.type) {
    case 'Literal':
      return literal(node);
    case 'Identifier':
      return usable(scope.read(node.name));
    case 'ThisExpression':
      return (
        scope.find('this')?.term ??
        reject(
          '`this` cannot be read from outside the function. Copy the values that it needs into constants first',
        )
      );
    case 'TemplateLiteral':
      return node.expressions.reduce<Term>(
        (text, part, index) =>
          concatenate(
            context,
            concatenate(context, text, evaluate(part, scope)),
            node.quasis[index + 1].value.cooked,
          ),
        node.quasis[0].value.cooked,
      );
    case 'ArrayExpression':
      return arrayLiteral(node, scope);
    case 'ObjectExpression':
      return objectLiteral(node, scope);
    case 'ArrowFunctionExpression':
    case 'FunctionExpression':
      return { kind: 'closure', birth: context.now(), node, scope };
    case 'UnaryExpression':
      return unary(context, node.operator, evaluate(node.argument, scope));
    case 'BinaryExpression':
      return binary(context, node.operator, evaluate(node.left, scope), evaluate(node.right, scope));
    case 'LogicalExpression': {
      const left = node.operator === '??' ? evaluateOptional(node.left, scope) : evaluate(node.left, scope);
      return shortCircuit(scope, node.operator, left, () => evaluate(node.right, scope));
    }
    case 'ConditionalExpression':
      return context.branch(
        toCondition(context, evaluate(node.test, scope)),
        () => evaluate(node.consequent, scope),
        () => evaluate(node.alternate, scope),
      );
    case 'SequenceExpression':
      return node.expressions.map((expression) => evaluate(expression, scope)).at(-1);
    case 'AssignmentExpression':
      return assignment(node, scope);
    case 'UpdateExpression':
      return update(node, scope);
    case 'MemberExpression':
    case 'CallExpression':
      return chain(node, scope, (term) => term);
    case 'ChainExpression':
      return evaluate(node.expression, scope);
    case 'NewExpression': {
      const [type, parameters] = [evaluate(node.callee, scope), spread(node.arguments, scope)];
      return withinCall(node, scope, () => construct(context, type, parameters));
    }
    default:
      return reject(
        'this syntax is not supported. A kernel has numbers, booleans, arrays, plain objects and functions',
      );
  }
}

const usable = (term: Term): Term => (is(term, 'unusable') ? reject(term.reason) : term);

function literal({ value, regex, bigint }: Literal): Term {
  return regex || bigint
    ? reject(`a ${regex ? 'regular expression' : 'bigint'} is not supported. Use a number`)
    : (value as Term);
}

function spread(items: readonly (Expression | SpreadElement | null)[], scope: Scope): Term[] {
  return items.flatMap((item) => {
    if (item?.type !== 'SpreadElement') return [item ? evaluate(item, scope) : undefined];
    return located(item, scope, () => elementsOf(scope.context, evaluate(item.argument, scope)));
  });
}

function arrayLiteral(node: ArrayExpression, scope: Scope): Term {
  const { context } = scope;
  // A long array is spread by a loop, and so is one whose length is not known.
  const copyOf = (array: Term): Term => {
    const length = getProperty(context, array, 'length');
    const isShort = typeof length === 'number' && length <= SHORT_LENGTH;
    return isShort
      ? listOf(context, elementsOf(context, array))
      : callLibrary(context, 'from', [listOf(context, []), array]);
  };
  const parts = node.elements.map((element) => {
    if (element?.type !== 'SpreadElement')
      return listOf(context, [element ? evaluate(element, scope) : undefined]);
    const array = evaluate(element.argument, scope);
    return located(element, scope, () => withinCall(element, scope, () => copyOf(array)));
  });
  if (parts.length === 1) return parts[0];
  if (parts.every((part) => is(part, 'list') && typeof part.length.term === 'number')) {
    return listOf(
      context,
      parts.flatMap((part) => elementsOf(context, part)),
    );
  }
  return withinCall(node, scope, () => callLibrary(context, 'concat', [listOf(context, []), ...parts]));
}

export const keyOf = ({ key, computed }: Pick<Property, 'key' | 'computed'>, scope: Scope): Term =>
  key.type === 'Identifier' && !computed ? key.name : evaluate(key, scope);

function objectLiteral(node: ObjectExpression, scope: Scope): Term {
  const entries = node.properties.flatMap((property): [string, Term][] =>
    located(property, scope, () => {
      if (property.type === 'SpreadElement') {
        const object = evaluate(property.argument, scope);
        return isNullish(object) || object === false ? [] : entriesOf(scope.context, object);
      }
      if (property.kind !== 'init') reject('getters and setters are not supported. Use a function');
      return [[toKey(keyOf(property, scope)), evaluate(property.value, scope)]];
    }),
  );
  return structOf(scope.context, entries);
}

function shortCircuit({ context }: Scope, operator: LogicalOperator, left: Term, right: () => Term): Term {
  if (operator === '??')
    return context.forEachAlternative(left, (term) => (isNullish(term) ? right() : term));
  const isTruthy = toCondition(context, left);
  // A boolean that decided the result is known to be true or false.
  const decisive = (): Term => (left === isTruthy ? operator === '||' : left);
  return operator === '&&'
    ? context.branch(isTruthy, right, decisive)
    : context.branch(isTruthy, decisive, right);
}

function assignment({ operator, left, right }: AssignmentExpression, scope: Scope): Term {
  if (left.type !== 'Identifier' && left.type !== 'MemberExpression') {
    const term = evaluate(right, scope);
    bind(left, term, scope);
    return term;
  }
  const reference = referenceTo(left, scope);
  const combined = operator.slice(0, -1);
  if (combined === '&&' || combined === '||' || combined === '??') {
    return shortCircuit(scope, combined, reference.get(), () => reference.set(evaluate(right, scope)));
  }
  return reference.set(
    combined
      ? binary(scope.context, combined as BinaryOperator, reference.get(), evaluate(right, scope))
      : evaluate(right, scope),
  );
}

function update({ operator, prefix, argument }: UpdateExpression, scope: Scope): Term {
  const reference = referenceTo(argument as MemberExpression, scope);
  const before = toNumeric(scope.context, reference.get());
  const after = reference.set(binary(scope.context, operator === '++' ? '+' : '-', before, 1));
  return prefix ? after : before;
}

export const memberKey = ({ property, computed }: MemberExpression, scope: Scope): Term =>
  keyOf({ key: property as Expression, computed }, scope);

const evaluateOptional = (node: Expression, scope: Scope): Term =>
  located(node, scope, () =>
    chain(node.type === 'ChainExpression' ? node.expression : node, scope, (term) => term, true),
  );

/**
 * Evaluates a chain of property reads and calls. The rest of the chain is a continuation, so that `?.` can
 * skip it. It receives each link's term, and the object that the term was read from.
 */
function chain(
  node: AnyNode,
  scope: Scope,
  rest: (term: Term, self?: Term) => Term,
  isOptional = false,
): Term {
  const { context } = scope;
  if (node.type !== 'MemberExpression' && node.type !== 'CallExpression') return rest(evaluate(node, scope));
  const follow = (term: Term, self?: Term): Term => {
    const link = (): Term =>
      node.type === 'CallExpression'
        ? rest(callLink(node, scope, term, self))
        : rest(
            located(node.property, scope, () =>
              usable(getProperty(context, term, memberKey(node, scope), isOptional)),
            ),
            term,
          );
    return node.optional ? context.branch(test(context, term, isNullish), () => undefined, link) : link();
  };
  return chain(node.type === 'MemberExpression' ? node.object : node.callee, scope, follow, node.optional);
}

function callLink(node: CallExpression, scope: Scope, callee: Term, self: Term): Term {
  const parameters = spread(node.arguments, scope);
  const name = node.callee.type === 'MemberExpression' ? node.callee.property : node;
  return located(name, scope, () =>
    withinCall(name, scope, () => call(scope.context, callee, parameters, self)),
  );
}

function withinCall(node: Node, { context, source }: Scope, work: () => Term): Term {
  context.calls.push({ source, node });
  try {
    return work();
  } finally {
    context.calls.pop();
  }
}
