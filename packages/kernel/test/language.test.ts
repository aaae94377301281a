// Each function here runs as a kernel and as plain JavaScript, in double precision, on the same rows.
// biome-ignore-all lint: these are the odd things that people and minifiers write
import { whole } from '@warpline/kernel';
import { describeDevices, expectClose, seeded } from '@warpline/testing';
import { test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';
import { CONFIG, clamp, Spring } from './support/helpers.ts';
import { apply, rowsOf, tensorOf } from './support/run.ts';

assembleEveryProgram();

const ROWS = 300;
const PRIMES = [2, 3, 5, 7, 11];
const SQUARES = Int32Array.from({ length: 100 }, (_, index) => index ** 2);
const MOVES = { up: [0, 1], down: [0, -1], left: [-1, 0] };
const { floor, max, PI } = Math;
const spring = new Spring(3);
const power = (x, n) => (n === 0 ? 1 : x * power(x, n - 1));
const larger = (a, b) => (a > b ? a : b);
const scaledBy = (factor) => (x) => factor * x;
const triple = scaledBy(3);
const FEATURES = Array.from({ length: 50 }, (_, index) => scaledBy(index));

// x and y are fractions, i is from 0 to 4, k from -50 to 49, v has 5 elements, long 40, and table is 50 by 3.
const FUNCTIONS = {
  'division and remainder': ({ x, i, k }) =>
    [1 / 2, i / 2, k % 3, -7 % 3, x % 0.3, k % (i + 1), floor(k / 7), Math.ceil(k / 7), (k / 7) | 0].map(
      (n) => n + 0,
    ),
  'whole quotients by a counter': ({ k }) => {
    let total = 0;
    for (let divisor = 1; divisor < 40; divisor++) total += floor(k / divisor) * divisor;
    return total;
  },
  'a sum that starts at 0': ({ v, long }) => {
    let [short, rolled] = [0, 0];
    for (const x of v) short += x;
    for (const x of long) rolled += x;
    return [short, rolled];
  },
  'bitwise operators': ({ x, i, k }) => [
    k & 12,
    k | i,
    k ^ 77,
    ~k,
    k << 28,
    k >> i,
    k >>> i,
    k << (i + 31),
    (x * 1e12) | 0,
    ~~(x * 9),
    (x * 1e30) >>> 0,
    Math.imul(k, 0x9e3779b9),
    Math.clz32(k),
  ],
  'booleans as numbers': ({ x, y, i }) => [
    +(x > 0),
    (x > 0) + (y > 0),
    !i * 2,
    x > 0 === y > 0,
    x > 0 == 1,
    x > 0 === 1,
    Number(!!x),
    Boolean(i),
  ],
  'logical operators give an operand': ({ x, i }) => {
    let [a, b, c] = [i, i, i > 2 ? undefined : x];
    a ||= 7;
    b &&= x;
    c ??= 9;
    return [i || x, i && x, (x > 0 && i) + 1, a, b, c, (0 / i || 5) + 1];
  },
  rounding: ({ x, k }) =>
    [Math.round, floor, Math.ceil, Math.trunc, Math.sign, Math.abs, Math.fround].flatMap((round) => [
      round(k / 2) + 0,
      round(x * 3),
    ]),
  'Math with many arguments': ({ x, y, k, v }) => [
    max(x, y, k),
    Math.min(...v),
    Math.hypot(x, y, k),
    max(),
    Math.atan2(y, x),
    ...v.map(Math.sin),
  ],
  'extremes of negated integers': ({ i, k }) =>
    [max(i, -k, k - 9), Math.min(-i, k, 3 - k), Math.abs(k % 7), larger(larger(i, -(k % 8)), k - 9)].map(
      (n) => n + 0,
    ),
  powers: ({ x, i, k }) => [
    x ** 2,
    x ** 3,
    x ** -1,
    x ** 0.5,
    x ** 0,
    k ** 2,
    2 ** i,
    x ** i,
    Math.pow(k, 5),
    0.5 ** x,
  ],
  'tests of numbers': ({ x, i }) => [
    Number.isNaN(Math.sqrt(x)),
    Number.isFinite(1 / i),
    Number.isInteger(i / 2),
    isNaN(x),
    isFinite(x / i),
  ],
  'early returns': ({ x, y }) => {
    if (x > 0.5) return [1, x];
    if (x > 0) {
      if (y > 0) return [2, y];
      x = -x;
    }
    return [3, x];
  },
  'switch, with fall-through': ({ i, x }) => {
    let total = 0;
    switch (i) {
      case 0:
        total += 1;
      default:
        total += x;
        break;
      case 2:
      case 3:
        if (x > 0) break;
        total = 10;
      case 4:
        total += 100;
    }
    return total;
  },
  'strings as settings': ({ x, i }) => {
    const way = i === 0 ? 'up' : x > 0 ? 'down' : 'left';
    return [...MOVES[way], way === 'up', typeof x === 'number', `${'a'}b` === 'ab', 'up' in MOVES];
  },
  'while and do-while': ({ k }) => {
    let [n, steps, digits] = [Math.abs(k) + 1, 0, 0];
    while (n !== 1) (n = n % 2 ? 3 * n + 1 : n / 2), steps++;
    do digits++;
    while ((k = Math.trunc(k / 10)));
    return [steps, digits];
  },
  'break, continue and labels': ({ long, x }) => {
    let [total, last] = [0, -1];
    outer: for (let a = 0; a < 40; a++) {
      if (long[a] < -0.5) continue;
      for (var b = a; b >= 0; b -= 3) {
        if (long[b] > 0.9) continue outer;
        if (total > 9 + x) break outer;
        if (long[b] < -0.9) break;
        total += Math.abs(long[b]);
      }
      last = b;
    }
    return [total, last];
  },
  'a return from inside a loop': ({ long, x }) => {
    for (let at = 0; ; at++) if (at === 39 || long[at] > x) return [at, long[at]];
  },
  'loops that move their own counter or limit': ({ long, i }) => {
    let [a, b, n] = [0, 0, 35];
    for (let at = 0; at < 40; at++) (a += long[at]), (at += i);
    for (let at = 0; at < n; at++) (b += long[at]), n < 40 && long[at] > 0 && n++;
    for (let at = 0; at < i; at++) b += at;
    return [a, b, n];
  },
  'destructuring, defaults and spread': ({ v: [first, , third, ...rest], missing = 4, ...others }) => {
    const { a, b: { c = 2 } = {}, ...more } = { a: first, d: third, ...{ e: others.x } };
    let [p, q, r = 6] = rest;
    [p, q] = [q, p];
    return [a, c, more.d, more.e, missing, p, q, r, ...((...all) => [all.length, all[1]])(...rest)];
  },
  'optional chains': ({ x }) => {
    const found = x > 0 ? { inner: { x }, twice: () => 2 * x } : null;
    return [found?.inner.x ?? 5, found?.twice() ?? 6, CONFIG.absent?.deep ?? 7];
  },
  'arrays with indices from the data': ({ v, long, i, k, x }) => {
    const counts = [0, 0, 0, 0, 0];
    counts[i] += x;
    counts[(i + 1) % 5]++;
    v[i] = 9;
    return [
      ...counts,
      ...v,
      long[(k + 50) % 40],
      PRIMES[i],
      SQUARES[k + 50],
      v.at(-1 - i),
      v[floor(Math.abs(x) * 5)],
    ];
  },
  'a grid with indices from the data': ({ i, k }) => {
    const grid = Array.from({ length: 5 }, () => Array(3).fill(0));
    grid[i][(k + 50) % 3] = 1;
    return grid.flat();
  },
  'two names for one array': ({ x, y }) => {
    const [a, b] = [[1, 2], { 0: 3, 1: 4 }];
    const chosen = x > 0 ? a : b;
    chosen[0] = y;
    a[1] = x;
    return [...a, b[0], b[1], chosen[1], chosen === a];
  },
  'swapping buffers in a loop': ({ v, k }) => {
    let [now, next] = [v.slice(), v.slice()];
    for (let step = 0; step < k; step++) {
      for (let at = 0; at < 5; at++) next[at] = (now[at] + now[(at + 1) % 5]) / 2;
      [now, next] = [next, now];
    }
    return now;
  },
  'replacing an object in a loop': ({ x, y, k }) => {
    let [body, best] = [{ at: [x, y], age: 0 }];
    for (let step = 0; step <= k + 50; step++) {
      body = { at: [body.at[1], 0.9 * body.at[0]], age: body.age + 1 };
      if (best === undefined || body.at[0] > best) best = body.at[0];
    }
    return [...body.at, body.age, best];
  },
  'methods of short arrays': ({ v, x, i }) => [
    ...v.map((e, at) => e * at),
    v.reduce((a, b) => a * b),
    v.reduceRight((a, b) => a / 2 + b, x),
    v.some((e) => e > x),
    v.every((e) => e > -0.8),
    v.findIndex((e) => e > x),
    v.findLastIndex((e) => e > x),
    v.find((e) => e > x) ?? 9,
    v.indexOf(max(...v)),
    PRIMES.includes(i),
    PRIMES.lastIndexOf(i),
    ...v.toSorted((a, b) => b - a),
    ...v.toReversed(),
    ...v.slice(1, -1).concat(x, [1]),
    ...v.with(i, 0),
    ...v.slice(-0.5, Infinity),
    v.slice(x * 9).length,
    ...v.slice().fill(x, i),
  ],
  'methods of long arrays': ({ long, x }) => {
    const exps = long.map(Math.exp);
    const total = exps.reduce((a, b) => a + b, 0);
    return [
      ...exps.map((e) => e / total),
      ...long.toSorted((a, b) => a - b),
      ...long.map((e) => e > x),
      long.indexOf(max(...long)),
    ].map(Number);
  },
  'arrays whose length depends on the data': ({ v, long, x, i }) => {
    const pushed = [];
    for (const e of v) if (e > x) pushed.push(e, 1);
    const sum = (array) => array.reduce((a, b) => a + b, 0);
    return [
      pushed.length,
      sum(pushed),
      sum(v.filter((e) => e > x)),
      sum(long.filter((e) => e > x)),
      sum(v.slice(i)),
      [...v].pop(),
    ];
  },
  'a long array that is built by push': ({ x, k }) => {
    const powers = [1];
    for (let n = 1; n < 50; n++) powers.push(powers[n - 1] * x);
    return powers[Math.abs(k) % 50];
  },
  'arrays that grow by assignment in a long loop': ({ long, x }) => {
    const [sums, kept] = [[0], []];
    for (let at = 1; at < 40; at++) sums[at] = sums[at - 1] + long[at];
    for (let at = 0, count = 0; at < 34; at++) if (long[at] > x) kept[count++] = long[at];
    return [...sums, kept.length];
  },
  'a variable that only an earlier iteration sets': ({ long }) => {
    let [previous, best, wave, total] = [undefined, null, Math.cos, 0];
    for (let at = 0; at < 40; at++) {
      if (at > 0) total += wave(long[at] - previous);
      if (at === 0 || long[at] > best.value) best = { at, value: long[at] };
      [previous, wave] = [long[at], Math.sin];
    }
    return [total, best.at];
  },
  'long arrays of booleans, of pairs, and of both kinds of number': ({ x, i }) => {
    const [flags, mixed, pairs] = [
      Array(40).fill(false),
      Array(40).fill(0),
      Array.from({ length: 33 }, (_, at) => [at, x]),
    ];
    flags[i] = x > 0;
    mixed[2 * i] = x;
    return [flags[1] === true, mixed[2], ...pairs[i], [...mixed, x > 0][40] === true];
  },
  'changing a long input': ({ long, i }) => {
    const before = long[2];
    long[i] = 9;
    return [before, ...long];
  },
  'deeply nested loops': ({ i }) => {
    let count = 0;
    for (let a = 0; a < 9; a++)
      for (let b = 0; b < 9; b++) for (let c = 0; c < 9; c++) for (let d = 0; d < 30; d++) count += a * b - d;
    while (true) {
      while (true) {
        while (true) {
          while (true) if (++count % 5 === 0) break;
          if (count % 3 === 0) break;
        }
        if (count % 2 === 0) break;
      }
      if (count % 7 === 0) return count + i;
    }
  },
  'so many calls of Math that they become subroutines': ({ x, y }) => {
    for (let turn = 0; turn < 12; turn++)
      x = Math.atan2(Math.sin(x), y) / Math.sqrt(2 + y ** turn) + (y % 0.3) / 8;
    return x;
  },
  'defaults for elements that are missing': ({ v, long, i, k, table }) => [
    ...v.map((e, at) => e - (v[at - 1] ?? 0)),
    long[k] ?? 7,
    v[i / 2] ?? 8,
    table[k]?.[i] ?? 9,
  ],
  'loops over fractions': ({ x, i }) => {
    let [a, b, c, t] = [0, 0, 0, 0];
    for (t = 1; t >= 0; t -= 0.02)
      if (t < x) break;
      else a += t;
    for (let u = 0; u < 1; u += 0.25) for (let w = 0; w < 4.5; w += 0.1) (b += u * w), (u += i / 64);
    for (let u = 0.5, step = 0.1; u < 9; u += step) (c += u), (step *= 1.01);
    return [a, b, c, t];
  },
  'a long list of functions': ({ x }) => FEATURES.map((feature) => feature(x)),
  'typed arrays': ({ x, k, long }) => {
    const [bytes, floats, histogram] = [new Uint8Array(2), Float32Array.from([x, 0.1]), new Int32Array(64)];
    bytes[0] = k * 9;
    for (const e of long) histogram[floor((e + 1) * 32)]++;
    return [...bytes, ...floats.map((e) => e / 3), ...histogram];
  },
  closures: ({ x, y }) => {
    let calls = 0;
    const count = () => ++calls;
    const getters = [];
    for (let at = 0; at < 3; at++) getters.push(() => at * x);
    if (x > 0) count();
    return [count(), hoisted(y), (y > 0 ? Math.sin : triple)(x), ...getters.map((get) => get())];
    function hoisted(z) {
      return z + calls;
    }
  },
  'helpers, constants and instances from other modules': ({ x }) => [
    clamp(x, CONFIG.limits.speed),
    spring.force(x),
    spring.energy,
    power(x, 5),
    PI,
  ],
  'objects as records': ({ x, y }) => {
    const point = {
      x,
      y,
      length() {
        return Math.hypot(this.x, this.y);
      },
    };
    const doubled = Object.fromEntries(Object.entries({ x, y }).map(([key, e]) => [key, 2 * e]));
    let total = 0;
    for (const key in doubled) total += doubled[key];
    for (const [at, e] of [x, y].entries()) total += at * e;
    Object.assign(point, doubled).z = 1;
    return [point.length(), total, Object.keys(point).length, ...Object.values(doubled)];
  },
  'a whole tensor': ({ table, k, i }) => [
    ...table[(k + 50) >> 1],
    table.length,
    table.reduce((sum, row) => sum + row[i % 3], 0),
  ],
};

describeDevices('a kernel means what JavaScript means', (device) => {
  const random = seeded(1);
  const floats = (count, shape) => rowsOf(random.floats(count * shape.reduce((a, b) => a * b, 1)), shape);
  const columns = {
    x: floats(ROWS, []),
    y: floats(ROWS, []),
    i: Array.from(random.integers(ROWS, 5)),
    k: Array.from(random.integers(ROWS, 100), (k) => k - 50),
    v: floats(ROWS, [5]),
    long: floats(ROWS, [40]),
  };
  const table = floats(50, [3]);
  const inputs = Object.fromEntries(
    Object.entries(columns).map(([name, values]) => [
      name,
      tensorOf(device, values, /^[ik]$/.test(name) ? 'i32' : 'f64'),
    ]),
  );
  inputs.table = whole(tensorOf(device, table, 'f64'));
  const rowAt = (row) =>
    structuredClone({
      ...Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[row]])),
      table,
    });

  test.each(Object.entries(FUNCTIONS))('%s', (_, compute) => {
    const expected = Array.from({ length: ROWS }, (_, row) => compute(rowAt(row)));
    const shape = Array.isArray(expected[0]) ? [expected[0].length] : [];
    const actual = apply(device, compute, inputs, { shape, dtype: 'f64' });
    expectClose(actual, expected.flat().map(Number), { relative: 1e-14, absolute: 1e-14 });
  });
});
