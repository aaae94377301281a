// The methods of arrays, written in the language that kernels are written in. These functions are never
// called: the evaluator reads them as it reads a user's. So each must stand alone, and refer only to
// JavaScript's globals.
// biome-ignore-all lint/suspicious/noExplicitAny: the evaluator's terms have no static types

type Callback = (element: any, index: number, array: any[]) => any;
type Reducer = (total: any, element: any, index: number, array: any[]) => any;

/** An array, with two methods that are only for the others. */
type Source = any[] & {
  /** An array of the same class, whose every element will be assigned. */
  blank(length: number): Source;
  /** A bound such as `slice` takes, as a whole number from 0 to the length. */
  position(bound: number): number;
};

export const ARRAY_METHODS = {
  position(array: Source, bound: number) {
    const fromStart = bound <= -1 ? Math.trunc(bound) + array.length : bound;
    // The outer limits change nothing, but tell the compiler the range of the integer.
    return Math.min(Math.max(Math.min(Math.max(fromStart, 0), array.length) | 0, 0), array.length);
  },

  at: (array: Source, index: number) => array[index < 0 ? index + array.length : index],

  forEach(array: Source, visit: Callback) {
    for (let i = 0; i < array.length; i++) visit(array[i], i, array);
  },

  map(array: Source, transform: Callback) {
    const result = array.blank(array.length);
    for (let i = 0; i < result.length; i++) result[i] = transform(array[i], i, array);
    return result;
  },

  reduce(array: Source, combine: Reducer, ...initial: any[]) {
    let total = initial.length > 0 ? initial[0] : array[0];
    for (let i = 1 - initial.length; i < array.length; i++) total = combine(total, array[i], i, array);
    return total;
  },

  reduceRight(array: Source, combine: Reducer, ...initial: any[]) {
    let total = initial.length > 0 ? initial[0] : array[array.length - 1];
    for (let i = array.length - 2 + initial.length; i >= 0; i--) total = combine(total, array[i], i, array);
    return total;
  },

  filter(array: Source, keeps: Callback) {
    const result = array.blank(array.length);
    let count = 0;
    for (let i = 0; i < array.length; i++) if (keeps(array[i], i, array)) result[count++] = array[i];
    result.length = count;
    return result;
  },

  findIndex(array: Source, matches: Callback) {
    for (let i = 0; i < array.length; i++) if (matches(array[i], i, array)) return i;
    return -1;
  },

  findLastIndex(array: Source, matches: Callback) {
    for (let i = array.length - 1; i >= 0; i--) if (matches(array[i], i, array)) return i;
    return -1;
  },

  find(array: Source, matches: Callback) {
    const index = array.findIndex(matches);
    return index < 0 ? undefined : array[index];
  },

  findLast(array: Source, matches: Callback) {
    const index = array.findLastIndex(matches);
    return index < 0 ? undefined : array[index];
  },

  some: (array: Source, matches: Callback) => array.findIndex(matches) >= 0,
  every: (array: Source, matches: Callback) => !array.some((x, i) => !matches(x, i, array)),
  indexOf: (array: Source, wanted: any, from = 0) =>
    array.findIndex((x, i) => x === wanted && i >= array.position(from)),
  lastIndexOf: (array: Source, wanted: any, from = -1) =>
    array.findLastIndex((x, i) => x === wanted && i <= (from < 0 ? from + array.length : from)),
  includes: (array: Source, wanted: any, from = 0) =>
    array.some(
      (x, i) => (x === wanted || (Number.isNaN(x) && Number.isNaN(wanted))) && i >= array.position(from),
    ),

  keys: (array: Source) => Array.from(array, (_, i) => i),
  values: (array: Source) => array,
  entries: (array: Source) => Array.from(array, (x, i) => [i, x]),

  slice(array: Source, start = 0, end = array.length) {
    const [from, to] = [array.position(start), array.position(end)];
    const result = array.blank(Math.max(to - from, 0));
    for (let i = 0; i < result.length; i++) result[i] = array[from + i];
    return result;
  },

  concat(array: Source, ...others: any[]) {
    const parts = [array, ...others].map((part) => (Array.isArray(part) ? part : [part]));
    const result = array.blank(parts.reduce((length, part) => length + part.length, 0));
    let first = 0;
    for (const part of parts) {
      for (let i = 0; i < part.length; i++) result[first + i] = part[i];
      first += part.length;
    }
    return result;
  },

  flat(array: Source, depth = 1) {
    return depth > 0
      ? ([] as any[]).concat(...array.map((x) => (Array.isArray(x) ? x.flat(depth - 1) : x)))
      : array.slice();
  },
  flatMap: (array: Source, transform: Callback) => ([] as any[]).concat(...array.map(transform)),

  fill(array: Source, value: any, start = 0, end = array.length) {
    const [from, to] = [array.position(start), array.position(end)];
    for (let i = from; i < to; i++) array[i] = value;
    return array;
  },

  reverse(array: Source) {
    const last = array.length - 1;
    for (let i = 0; i < array.length >> 1; i++) [array[i], array[last - i]] = [array[last - i], array[i]];
    return array;
  },

  // A bubble sort is stable, and its indices do not depend on the data, so a short array stays in registers.
  sort(array: Source, compare: (a: any, b: any) => number) {
    for (let end = array.length - 1; end > 0; end--) {
      for (let i = 0; i < end; i++) {
        const [a, b] = [array[i], array[i + 1]];
        [array[i], array[i + 1]] = compare(a, b) > 0 ? [b, a] : [a, b];
      }
    }
    return array;
  },

  pop(array: Source) {
    const last = array[array.length - 1];
    array.length--;
    return last;
  },

  with(array: Source, index: number, value: any) {
    const result = array.slice();
    result[index < 0 ? index + array.length : index] = value;
    return result;
  },
  toReversed: (array: Source) => array.slice().reverse(),
  toSorted: (array: Source, compare: (a: any, b: any) => number) => array.slice().sort(compare),
};

export const LIBRARY = {
  ...ARRAY_METHODS,

  /** `Array.from`. `empty` is an array of the result's class. */
  from(empty: Source, source: any, transform?: (element: any, index: number) => any) {
    const result = empty.blank(source.length);
    for (let i = 0; i < result.length; i++) {
      const element = source.blank === undefined ? undefined : source[i];
      result[i] = transform ? transform(element, i) : element;
    }
    return result;
  },

  /** The index at which the running total of the softmax passes a uniform draw. */
  categorical(logits: number[], uniform: number) {
    const highest = logits.reduce((a, b) => Math.max(a, b));
    if (!Number.isFinite(highest)) throw new RangeError();
    const weights = Array.from(logits, (logit) => Math.exp(logit - highest));
    const threshold = uniform * weights.reduce((a, b) => a + b);
    let [chosen, total] = [0, 0];
    for (let i = 0; i < weights.length; i++) {
      if (weights[i] > 0 && total <= threshold) chosen = i;
      total += weights[i];
    }
    return chosen;
  },
};

const FUNCTIONS = new Set<unknown>(Object.values(LIBRARY));

/** Errors point at the user's call of such a function, not into it. */
export const isLibrary = (candidate: unknown): boolean => FUNCTIONS.has(candidate);
