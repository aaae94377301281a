// Reads a function together with all that it refers to: its constants, its helpers, and theirs. Values are
// copied now, because a function is compiled later, once for each shape of its inputs.
import { types } from 'node:util';
import { Resource, Tensor } from '@warpline/cuda-core';
import { reject } from '../errors.ts';
import { MAX_ARRAY_LENGTH, MAX_CAPTURED_VALUES } from '../limits.ts';
import { scopesOf } from './inspector.ts';
import { freePaths, type Path } from './names.ts';
import { type AnyFunction, parseFunction, type Source } from './parse.ts';

export type Primitive = number | boolean | string | null | undefined;

export interface CapturedFunction {
  readonly kind: 'function';
  readonly source: Source;
  readonly variables: Map<string, Captured>;
  readonly usesThis: boolean;
}

export interface CapturedArray {
  readonly kind: 'array';
  readonly elements: Captured[];
  /** `Array`, or a typed array's class. */
  readonly type: unknown;
}

/** It holds only the properties that may be needed, so that one import does not bring in a whole module. */
export interface CapturedObject {
  readonly kind: 'object';
  readonly properties: Map<string, Captured>;
  /** Set once every property has been read. */
  ownKeys?: readonly string[];
}

/** Part of JavaScript itself, such as `Math`. */
export interface Native {
  readonly kind: 'native';
  readonly value: object;
}

/** Something that no kernel can use. It is an error only if the function does use it. */
export interface Unusable {
  readonly kind: 'unusable';
  readonly reason: string;
}

export type Captured = Primitive | CapturedFunction | CapturedArray | CapturedObject | Native | Unusable;

const natives = new WeakMap<object, Native>();

/** There is only one for each value, so that they can be compared. */
export function nativeOf(value: object): Native {
  if (!natives.has(value)) natives.set(value, { kind: 'native', value });
  return natives.get(value) as Native;
}

const unusable = (reason: string): Unusable => ({ kind: 'unusable', reason });
const isKind = <Kind extends string>(
  value: Captured,
  kind: Kind,
): value is Extract<Captured, { kind: Kind }> => typeof value === 'object' && value?.kind === kind;

function refusalOf(value: object): string | undefined {
  if (value instanceof Tensor)
    return 'a tensor cannot be captured. Pass it as an input, in whole() if every row needs all of it';
  if (value instanceof Resource)
    return `a ${value.constructor.name} cannot be captured. Pass its tensors as inputs, or a Random as the option \`random\``;
  if (value === console || value === process || value === globalThis)
    return 'a kernel cannot reach the host. Return the values that you want to see as outputs';
  if (
    types.isMap(value) ||
    types.isSet(value) ||
    types.isDate(value) ||
    types.isRegExp(value) ||
    types.isPromise(value)
  ) {
    return `a ${value.constructor.name} is not supported. Use an array or a plain object`;
  }
  return undefined;
}

/** An object's own properties, and the methods and getters of its class. */
function propertyNames(object: object): string[] {
  const names = Object.keys(object);
  for (
    let type = Object.getPrototypeOf(object);
    type && type !== Object.prototype;
    type = Object.getPrototypeOf(type)
  ) {
    names.push(...Object.getOwnPropertyNames(type).filter((name) => name !== 'constructor'));
  }
  return names;
}

class Reader {
  readonly #seen = new Map<object, Captured>();
  #count = 0;

  constructor(private readonly given: object) {}

  /** `path` names the one property that is needed. If it is empty, all are. */
  capture(value: unknown, path: Path = []): Captured {
    if (++this.#count > MAX_CAPTURED_VALUES)
      reject(
        `the function captures more than ${MAX_CAPTURED_VALUES} values. Pass large data as a tensor, in whole()`,
      );
    if (typeof value === 'bigint' || typeof value === 'symbol')
      return unusable(`a ${typeof value} is not supported. Use a number`);
    if (value === null || (typeof value !== 'object' && typeof value !== 'function'))
      return value as Primitive;
    const captured = this.#seen.get(value) ?? this.#captureNew(value);
    this.#seen.set(value, captured);
    if (isKind(captured, 'object')) this.#readProperties(value, captured, path);
    return captured;
  }

  #captureNew(value: object): Captured {
    const refusal = refusalOf(value);
    if (refusal) return unusable(refusal);
    if (typeof value === 'function') return this.#captureFunction(value as AnyFunction);
    if (value === Math) return nativeOf(value);
    if (!Array.isArray(value) && !types.isTypedArray(value)) return { kind: 'object', properties: new Map() };
    if (value.length > MAX_ARRAY_LENGTH)
      return unusable(
        `a captured array may have at most ${MAX_ARRAY_LENGTH} elements. Pass it as a tensor, in whole()`,
      );
    const array: CapturedArray = {
      kind: 'array',
      elements: [],
      type: Array.isArray(value) ? Array : value.constructor,
    };
    this.#seen.set(value, array);
    for (const element of value) array.elements.push(this.capture(element));
    return array;
  }

  #readProperties(object: object, captured: CapturedObject, [key, ...rest]: Path): void {
    if (captured.ownKeys) return;
    if (key === undefined) captured.ownKeys = Object.keys(object);
    for (const name of key === undefined ? propertyNames(object) : [key]) {
      const property = this.#captureProperty(object, name, rest);
      captured.properties.set(name, property);
      if (isKind(property, 'function') && property.usesThis) this.capture(object);
    }
  }

  #captureProperty(object: object, name: string, path: Path): Captured {
    let value: unknown;
    try {
      value = Reflect.get(object, name);
    } catch (error) {
      return unusable(`reading \`${name}\` threw ${error}. Define it before the kernel`);
    }
    return this.capture(value, path);
  }

  #captureFunction(original: AnyFunction): Captured {
    const source = parseFunction(original);
    if (!source) return nativeOf(original);
    const paths = freePaths(source.node);
    const captured: CapturedFunction = {
      kind: 'function',
      source,
      variables: new Map(),
      usesThis: paths.some(([name]) => name === 'this'),
    };
    this.#seen.set(original, captured);

    const needed = paths.filter(([name]) => name !== 'this');
    const scopes = needed.every(([name]) => Object.hasOwn(this.given, name)) ? [] : scopesOf(original);
    for (const [name, ...path] of needed) {
      const scope = Object.hasOwn(this.given, name)
        ? this.given
        : (scopes ?? [globalThis]).find((each) => name in each);
      captured.variables.set(
        name,
        scope
          ? this.#captureProperty(scope, name, path)
          : unusable(undefinedName(name, scopes !== undefined)),
      );
    }
    return captured;
  }
}

function undefinedName(name: string, hasInspector: boolean): string {
  if (name === 'arguments') return '`arguments` is not supported. Use a rest parameter';
  return hasInspector
    ? `\`${name}\` is not defined. Captured values are read when the kernel is made, so define it before that`
    : `\`${name}\` cannot be found, because Node's inspector is not available here. Pass it in the options: { scope: { ${name} } }`;
}

/** The values in `given` take the place of free variables with the same names. */
export function captureFunction(original: AnyFunction, given: object = {}): Captured {
  return new Reader(given).capture(original);
}
