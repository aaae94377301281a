// Which names a piece of syntax declares, and which it takes from outside.
import type { AnyNode, Pattern } from 'acorn';
import { childrenOf, type FunctionNode, isFunctionNode } from './parse.ts';

export function namesIn(pattern: Pattern | null): string[] {
  switch (pattern?.type) {
    case 'Identifier':
      return [pattern.name];
    case 'ObjectPattern':
      return pattern.properties.flatMap((property) =>
        namesIn(property.type === 'Property' ? property.value : property),
      );
    case 'ArrayPattern':
      return pattern.elements.flatMap(namesIn);
    case 'AssignmentPattern':
      return namesIn(pattern.left);
    case 'RestElement':
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

/** The names that `var` declares anywhere in a function's body. */
function hoistedNames(node: AnyNode): string[] {
  if (node.type === 'VariableDeclaration')
    return node.kind === 'var' ? node.declarations.flatMap(({ id }) => namesIn(id)) : [];
  return isFunctionNode(node) || node.type.endsWith('Expression')
    ? []
    : childrenOf(node).flatMap(hoistedNames);
}

function lexicalNames(statement: AnyNode): string[] {
  if (statement.type === 'SwitchCase') return statement.consequent.flatMap(lexicalNames);
  if (statement.type === 'FunctionDeclaration' || statement.type === 'ClassDeclaration')
    return namesIn(statement.id);
  const isLexical = statement.type === 'VariableDeclaration' && statement.kind !== 'var';
  return isLexical ? statement.declarations.flatMap(({ id }) => namesIn(id)) : [];
}

const declared = new WeakMap<AnyNode, readonly string[]>();

/** The names whose scope is this function, block, loop or switch. */
export function declaredBy(node: AnyNode): readonly string[] {
  let names = declared.get(node);
  if (!names) {
    if (isFunctionNode(node)) names = [...node.params.flatMap(namesIn), ...hoistedNames(node.body)];
    else
      names =
        node.type === 'CatchClause' ? namesIn(node.param ?? null) : childrenOf(node).flatMap(lexicalNames);
    declared.set(node, names);
  }
  return names;
}

/** A name and the properties that are read from it directly, such as `['config', 'gamma']`. */
export type Path = readonly string[];

function pathOf(node: AnyNode): Path | undefined {
  if (node.type === 'Identifier') return [node.name];
  if (node.type === 'ThisExpression') return ['this'];
  if (node.type !== 'MemberExpression' || node.computed || node.property.type !== 'Identifier')
    return undefined;
  const object = pathOf(node.object);
  return object && [...object, node.property.name];
}

/** The children that are evaluated, which leaves out labels and the names of properties. */
function evaluatedChildren(node: AnyNode): AnyNode[] {
  if (node.type === 'MemberExpression' && !node.computed) return [node.object];
  if (node.type === 'Property' && !node.computed) return [node.value];
  if (node.type === 'LabeledStatement') return [node.body];
  return node.type === 'BreakStatement' || node.type === 'ContinueStatement' ? [] : childrenOf(node);
}

/** Every use of a name that the function does not declare. */
export function freePaths(root: FunctionNode): Path[] {
  const found: Path[] = [];
  const visit = (node: AnyNode, outer: readonly string[]): void => {
    const path = pathOf(node);
    if (path) return void (outer.includes(path[0]) || found.push(path));
    const own = node.type === 'FunctionExpression' ? namesIn(node.id ?? null) : [];
    const names =
      node.type.endsWith('Expression') && !isFunctionNode(node) ? [] : [...own, ...declaredBy(node)];
    const inner = names.length > 0 ? [...outer, ...names] : outer;
    for (const child of evaluatedChildren(node)) visit(child, inner);
  };
  visit(root, []);
  return found;
}
