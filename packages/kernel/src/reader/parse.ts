// Parses a function's own text.
import {
  type AnyNode,
  type ArrowFunctionExpression,
  type FunctionDeclaration,
  type FunctionExpression,
  type Options,
  parseExpressionAt,
} from 'acorn';

export type FunctionNode = ArrowFunctionExpression | FunctionExpression | FunctionDeclaration;
export type AnyFunction = (...parameters: never[]) => unknown;

/** A function's text and its syntax tree. */
export interface Source {
  readonly original: AnyFunction;
  readonly text: string;
  readonly node: FunctionNode;
  /** What to subtract from a node's position to get its position in `text`. */
  readonly offset: number;
}

// The text is cut out of its surroundings, so what it may refer to there cannot be checked.
const OPTIONS: Options = {
  ecmaVersion: 'latest',
  allowImportExportEverywhere: true,
  allowSuperOutsideMethod: true,
  checkPrivateFields: false,
};

function parseWhole(text: string): AnyNode | undefined {
  try {
    const node = parseExpressionAt(text, 0, OPTIONS);
    return node.end === text.length ? node : undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Returns undefined for a class, or a native or bound function, whose text is not a function's. */
export function parseFunction(original: AnyFunction): Source | undefined {
  const text = Function.prototype.toString.call(original);
  const node = parseWhole(text);
  if (node?.type === 'ArrowFunctionExpression' || node?.type === 'FunctionExpression') {
    return { original, text, node, offset: 0 };
  }
  // A method's text is only valid inside an object.
  const object = parseWhole(`{${text}}`);
  const method = object?.type === 'ObjectExpression' ? object.properties[0] : undefined;
  if (method?.type !== 'Property' || method.value.type !== 'FunctionExpression') return undefined;
  return { original, text, node: method.value, offset: 1 };
}

export const isFunctionNode = (node: AnyNode): node is FunctionNode =>
  node.type === 'ArrowFunctionExpression' ||
  node.type === 'FunctionExpression' ||
  node.type === 'FunctionDeclaration';

export function childrenOf(node: AnyNode): AnyNode[] {
  return Object.values(node)
    .flat()
    .filter((child): child is AnyNode => typeof child?.type === 'string');
}
