// Assigns to variables, properties and destructuring patterns.
import type { ArrayPattern, Identifier, MemberExpression, ObjectPattern, Pattern } from 'acorn';
import { reject } from '../errors.ts';
import { findElement } from './arrays.ts';
import { callLibrary } from './builtins.ts';
import { evaluate, keyOf, located, memberKey } from './expressions.ts';
import { getProperty, keysOf, setProperty, structOf, toKey } from './properties.ts';
import type { Scope } from './scope.ts';
import { describe, isArray, type Term } from './terms.ts';

/** A variable or a property, with its object and key already evaluated. */
export interface Reference {
  get(): Term;
  /** Returns the term. */
  set(term: Term): Term;
}

export function referenceTo(node: Identifier | MemberExpression, scope: Scope): Reference {
  const { context } = scope;
  const [object, key] =
    node.type === 'Identifier' ? [] : [evaluate(node.object, scope), memberKey(node, scope)];
  return {
    get: () => (node.type === 'Identifier' ? evaluate(node, scope) : getProperty(context, object, key)),
    set(term) {
      if (node.type === 'Identifier') scope.write(node.name, term);
      else setProperty(context, object, key, term);
      return term;
    },
  };
}

export function bind(pattern: Pattern, term: Term, scope: Scope): void {
  located(pattern, scope, () => {
    switch (pattern.type) {
      case 'Identifier':
      case 'MemberExpression':
        return referenceTo(pattern, scope).set(term);
      case 'AssignmentPattern': {
        const withDefault = (given: Term): Term =>
          given === undefined ? evaluate(pattern.right, scope) : given;
        return bind(pattern.left, scope.context.forEachAlternative(term, withDefault), scope);
      }
      case 'RestElement':
        return bind(pattern.argument, term, scope);
      case 'ArrayPattern':
        return bindArray(pattern, term, scope);
      case 'ObjectPattern':
        return bindObject(pattern, term, scope);
    }
  });
}

function bindArray({ elements }: ArrayPattern, term: Term, scope: Scope): void {
  const { context } = scope;
  for (const [index, element] of elements.entries()) {
    if (!element) continue;
    const part = context.forEachDefined(term, (array) => {
      if (!isArray(array))
        reject(`an array is needed here, but this is ${describe(array)}. Check the shapes of the inputs`);
      if (element.type === 'RestElement') return callLibrary(context, 'slice', [array, index]);
      return findElement(context, array, index);
    });
    bind(element, part, scope);
  }
}

function bindObject({ properties }: ObjectPattern, term: Term, scope: Scope): void {
  const { context } = scope;
  const taken: Term[] = [];
  for (const property of properties) {
    if (property.type === 'RestElement') {
      const others = keysOf(context, term).filter((key) => !taken.map(toKey).includes(key));
      bind(
        property,
        structOf(
          context,
          others.map((key) => [key, getProperty(context, term, key)]),
        ),
        scope,
      );
    } else {
      taken.push(keyOf(property, scope));
      const hasDefault = property.value.type === 'AssignmentPattern';
      bind(
        property.value,
        located(property, scope, () => getProperty(context, term, taken.at(-1), hasDefault)),
        scope,
      );
    }
  }
}
