// The parts of JavaScript's standard library that kernels can use. They are recognized by identity, so it
// does not matter what a program calls them.
import { reject } from '../errors.ts';
import { type Captured, captureFunction, type Native, nativeOf } from '../reader/capture.ts';
import { stopGradient } from '../stop-gradient.ts';
import { isWhole } from './arithmetic.ts';
import { ARRAY_METHODS, LIBRARY } from './array-methods.ts';
import { type AnyArray, allocate, elementsOf, lengthOf, listOf, push, TYPED_ARRAYS } from './arrays.ts';
import { call } from './calls.ts';
import type { Context } from './context.ts';
import { MATH_FUNCTIONS } from './math-functions.ts';
import { test, toCondition, toNumeric } from './operators.ts';
import { entriesOf, getProperty, keysOf, setProperty, structOf, toKey } from './properties.ts';
import { toTerm } from './scope.ts';
import {
  type Builtin,
  builtin,
  type Condition,
  is,
  isArray,
  isNumeric,
  isRuntime,
  NEVER,
  type Numeric,
  type Term,
} from './terms.ts';

type Implementation = Builtin['call'];

// Given by name, so that the library needs no inspector.
const GLOBALS = { Array, Math, Number, RangeError, undefined };
const libraryFunctions = new Map<string, Captured>();

export function callLibrary(context: Context, name: keyof typeof LIBRARY, parameters: Term[]): Term {
  if (!libraryFunctions.has(name)) libraryFunctions.set(name, captureFunction(LIBRARY[name], GLOBALS));
  return call(context, toTerm(context, libraryFunctions.get(name)), parameters);
}

/**
 * Applies a method to the array that it is called on. Each name has one, so that a union of arrays has one
 * too.
 */
const method = (apply: (context: Context, array: AnyArray, parameters: Term[]) => Term): Builtin =>
  builtin((context, parameters, self) =>
    context.forEachDefined(self, (array) =>
      isArray(array)
        ? apply(context, array, parameters)
        : reject('this method must be called on an array. Wrap it in a function'),
    ),
  );

const METHODS = new Map<string, Builtin>([
  ...Object.keys(ARRAY_METHODS).map((name): [string, Builtin] => [
    name,
    method((context, array, parameters) => {
      if (/^(sort|toSorted)$/.test(name) && parameters.length === 0)
        reject('sorting needs a comparison. Pass (a, b) => a - b');
      return callLibrary(context, name as keyof typeof LIBRARY, [array, ...parameters]);
    }),
  ]),
  [
    'blank',
    method((context, { type }, [length]) => allocate(context, type, toNumeric(context, length), NEVER)),
  ],
  [
    'push',
    method((context, array, terms) => {
      for (const term of terms) push(context, array, term);
      return lengthOf(array);
    }),
  ],
]);

export function arrayMethod(name: string): Builtin {
  return (
    METHODS.get(name) ??
    reject(`arrays have no \`${name}\` in a kernel. Use a loop, or a method such as map, reduce or slice`)
  );
}

/** `type.from(source, transform)`. */
const from =
  (type: unknown): Implementation =>
  (context, parameters) =>
    callLibrary(context, 'from', [listOf(context, [], { type }), ...parameters]);

export function construct(context: Context, callee: Term, parameters: Term[]): Term {
  const type = is(callee, 'native') ? callee.value : undefined;
  if (type !== Array && !TYPED_ARRAYS.has(type))
    reject('`new` makes only arrays and typed arrays in a kernel. Use a plain object');
  const [first = 0] = parameters;
  if (type === Array && (parameters.length !== 1 || !isNumeric(first))) return listOf(context, parameters);
  return isNumeric(first)
    ? allocate(context, type, first, type === Array ? undefined : 0)
    : from(type)(context, [first], undefined);
}

const numberTest =
  (holds: (context: Context, x: Numeric) => Condition): Implementation =>
  (context, [term]) =>
    test(context, term, (x) => isNumeric(x) && holds(context, x));
const numberIsFinite = numberTest(({ math }, x) => math.isFinite(x));
const numberIsNaN = numberTest(({ math }, x) => !isWhole(x) && math.not(math.compare('eq', x, x)));
const afterConversion =
  (apply: Implementation): Implementation =>
  (context, [term]) =>
    apply(context, [toNumeric(context, term)], undefined);

const typedArrayFrom: Implementation = (context, parameters, self) =>
  is(self, 'native')
    ? from(self.value)(context, parameters, self)
    : reject('`from` must be called on its class. Wrap it in a function');

function objectValues(context: Context, [object]: Term[]): Term {
  const values = entriesOf(context, object).map(([, term]) => term);
  return listOf(context, values);
}

function objectEntries(context: Context, [object]: Term[]): Term {
  const pairs = entriesOf(context, object).map((entry) => listOf(context, entry));
  return listOf(context, pairs);
}

function objectFromEntries(context: Context, [pairs]: Term[]): Term {
  const entryOf = (pair: Term): [string, Term] => [
    toKey(getProperty(context, pair, 0)),
    getProperty(context, pair, 1),
  ];
  return structOf(context, elementsOf(context, pairs).map(entryOf));
}

function objectAssign(context: Context, [target, ...sources]: Term[]): Term {
  const entries = sources.flatMap((source) => entriesOf(context, source));
  for (const [key, term] of entries) setProperty(context, target, key, term);
  return target;
}

/** tsx and esbuild call this to keep the names of inner functions. */
function objectDefineProperty(_: Context, [target, key]: Term[]): Term {
  if (is(target, 'closure') && key === 'name') return target;
  return reject('Object.defineProperty is not supported. Assign to the property');
}

const isPlainArray = (term: Term): boolean => isArray(term) && term.type === Array;
const NOT_REPRODUCIBLE =
  "Math.random() cannot be reproduced. Use the function's `random` parameter: random.uniform()";

const IMPLEMENTATIONS = new Map<unknown, Implementation>([
  ...MATH_FUNCTIONS,
  [Math.random, () => reject(NOT_REPRODUCIBLE)],
  [Number, (context, [term]) => toNumeric(context, term)],
  [Boolean, (context, [term]) => toCondition(context, term)],
  [Number.isFinite, numberIsFinite],
  [Number.isNaN, numberIsNaN],
  [Number.isInteger, numberTest(({ math }, x) => math.isWholeNumber(x))],
  [Reflect.get(globalThis, 'isFinite'), afterConversion(numberIsFinite)],
  [Reflect.get(globalThis, 'isNaN'), afterConversion(numberIsNaN)],
  [Array, (context, parameters) => construct(context, nativeOf(Array), parameters)],
  [Array.of, (context, parameters) => listOf(context, parameters)],
  [Array.from, from(Array)],
  [Array.isArray, (context, [term]) => test(context, term, isPlainArray)],
  // All classes of typed array share this one.
  [Float32Array.from, typedArrayFrom],
  [Object.keys, (context, [object]) => listOf(context, keysOf(context, object))],
  [Object.values, objectValues],
  [Object.entries, objectEntries],
  [Object.fromEntries, objectFromEntries],
  [Object.assign, objectAssign],
  [Object.defineProperty, objectDefineProperty],
  [stopGradient, (context, [term]) => detach(context, term)],
]);

function detach(context: Context, given: Term): Term {
  return context.forEachAlternative(given, (term) => {
    if (isArray(term))
      return callLibrary(context, 'map', [term, builtin((_, [element]) => detach(context, element))]);
    if (is(term, 'struct'))
      return structOf(
        context,
        entriesOf(context, term).map(([key, part]) => [key, detach(context, part)]),
      );
    return isRuntime(term) && term.type === context.math.float ? context.builder.op.stopGradient(term) : term;
  });
}

export function builtinFor(callee: Term): Implementation | undefined {
  if (is(callee, 'builtin')) return callee.call;
  if (is(callee, 'closure')) return IMPLEMENTATIONS.get(callee.scope.source.original);
  if (!is(callee, 'native') || typeof callee.value !== 'function') return undefined;
  const name = callee.value.name || 'this function';
  return (
    IMPLEMENTATIONS.get(callee.value) ??
    reject(
      `${name} is a class, or is native or bound, so its code cannot be read. Write it as a plain function`,
    )
  );
}

/** A constant such as `Math.PI`, or a function such as `Array.from`. */
export function nativeProperty({ value }: Native, key: string): Term {
  const property = Reflect.get(value, key);
  if (typeof property === 'function') return nativeOf(property);
  return typeof property === 'number'
    ? property
    : reject(`\`${key}\` is not supported here. Check its spelling`);
}
