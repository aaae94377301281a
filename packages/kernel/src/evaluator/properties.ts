// Objects, and reading and writing the properties of any term.
import { reject } from '../errors.ts';
import { findElement, getElement, lengthOf, setElement, truncate } from './arrays.ts';
import { arrayMethod, nativeProperty } from './builtins.ts';
import type { Context } from './context.ts';
import { test, toNumeric } from './operators.ts';
import {
  type Condition,
  describe,
  is,
  isArray,
  isCondition,
  isRuntime,
  type Numeric,
  type Struct,
  type Term,
} from './terms.ts';

export function structOf(
  context: Context,
  entries: Iterable<readonly [string, Term]>,
  traits: Partial<Struct> = {},
): Struct {
  const birth = traits.birth ?? context.now();
  const cells = new Map([...entries].map(([key, term]) => [key, context.cell(term, birth)]));
  return { kind: 'struct', birth, cells, keys: context.cell(keyList([...cells.keys()]), birth), ...traits };
}

// Through an object, because JavaScript lists keys that are whole numbers first.
export const keyList = (keys: readonly string[]): string =>
  JSON.stringify(Object.keys(Object.fromEntries(keys.map((key) => [key, 0]))));

export function keysOf(context: Context, term: Term): string[] {
  const keys = context.forEachDefined(term, (object) =>
    is(object, 'struct')
      ? object.keys.term
      : reject(`an object is needed here, but this is ${describe(object)}. Use an object literal`),
  );
  return typeof keys === 'string'
    ? JSON.parse(keys)
    : reject("this object's keys depend on a branch. Give it the same keys on every path");
}

export const entriesOf = (context: Context, term: Term): [string, Term][] =>
  keysOf(context, term).map((key) => [key, getProperty(context, term, key)]);

export function toKey(key: Term): string {
  if (typeof key === 'string' || typeof key === 'number') return String(key);
  return reject(
    isRuntime(key)
      ? "an object's key must be known when compiling. Use an array, or a switch"
      : `${describe(key)} cannot be a key. Use a string`,
  );
}

export function hasProperty(context: Context, target: Term, key: Term): Condition {
  return test(context, target, (object) => {
    if (!is(object, 'struct'))
      reject(
        `\`in\` needs an object, but this is ${describe(object)}. For an array, compare the index with its length`,
      );
    return test(context, object.keys.term, (keys) =>
      test(context, key, (name) => JSON.parse(keys as string).includes(toKey(name))),
    );
  });
}

function toIndex(context: Context, key: Term): Numeric {
  if (isCondition(key)) reject('a boolean cannot be an index. Convert it with Number(), or use ?:');
  return toNumeric(context, key);
}

function forEachAccess(
  context: Context,
  target: Term,
  key: Term,
  access: (object: Term, key: Term) => Term,
): Term {
  return context.forEachDefined(target, (object) =>
    context.forEachDefined(key, (name) => access(object, name)),
  );
}

/** `isOptional` says that the code is ready for `undefined`, because it has a default or uses `?.`. */
export function getProperty(context: Context, target: Term, given: Term, isOptional = false): Term {
  return forEachAccess(context, target, given, (object, key) => {
    if (isArray(object)) {
      if (typeof key !== 'string')
        return (isOptional ? findElement : getElement)(context, object, toIndex(context, key));
      if (key === 'length') return lengthOf(object);
      return /^\d+$/.test(key) ? getElement(context, object, Number(key)) : arrayMethod(key);
    }
    if (is(object, 'native')) return nativeProperty(object, toKey(key));
    if (!is(object, 'struct')) {
      const name = typeof key === 'string' ? `the property \`${key}\`` : 'an element';
      reject(
        `cannot read ${name} of ${describe(object)}. Check the shapes of the inputs: a tensor of shape [n] arrives as a number`,
      );
    }
    const cell = object.cells.get(toKey(key));
    if (!cell && !isOptional && object.describeMissing) reject(object.describeMissing(toKey(key)));
    return cell?.term;
  });
}

export function setProperty(context: Context, target: Term, given: Term, value: Term): void {
  forEachAccess(context, target, given, (object, key) => {
    if (isArray(object)) {
      if (key === 'length') truncate(context, object, toNumeric(context, value));
      else setElement(context, object, toIndex(context, key), value);
    } else if (is(object, 'struct')) {
      setField(context, object, toKey(key), value);
    } else {
      reject(`cannot assign to a property of ${describe(object)}. Use an array or an object`);
    }
    return undefined;
  });
}

function setField(context: Context, object: Struct, key: string, value: Term): void {
  object.refuseChange?.();
  const cell = object.cells.get(key) ?? context.cell(undefined, object.birth);
  object.cells.set(key, cell);
  context.assign(cell, value);
  context.assign(
    object.keys,
    context.forEachAlternative(object.keys.term, (keys) => keyList([...JSON.parse(keys as string), key])),
  );
}
