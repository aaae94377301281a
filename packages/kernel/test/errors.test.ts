// biome-ignore-all lint: these programs are wrong on purpose
import { openDevice } from '@warpline/cuda-core';
import { CompileError, rowwise, whole } from '@warpline/kernel';
import { afterAll, expect, test } from 'vitest';

const device = openDevice('cpu');
afterAll(() => device.dispose());
const [x, y, v, long] = [[2], [2], [2, 3], [2, 50]].map((shape) => device.tensor('f32', shape));

function messageOf(compute) {
  try {
    rowwise(compute)({ x, v, long, table: whole(long) }, { y });
  } catch (error) {
    expect(error).toBeInstanceOf(CompileError);
    return error.message;
  }
  return expect.unreachable();
}

let calls = 0;
const SHARED = [1, 2];
const SHARED_OPTIONS = { gain: 2 };
const bound = Math.max.bind(null, 0);
const countDown = (n) => (n > 0 ? countDown(n - 1) : 0);
const doubling = (n) => (n === 0 ? 1 : doubling(n - 1) + doubling(n - 1));
const squaring = (z, n) => (n === 0 ? z : Math.sin(squaring(z + n, n - 1) * squaring(z * 1.1 - n, n - 1)));

// Each has a message, and the text that its caret must point at.
const REFUSALS = [
  [({ x }) => ({ y: x === true }), /never true or false/, 'x === true'],
  [(row) => ({ y: row * 2 }), /one object of all its inputs/, 'row * 2'],
  [
    ({ x, table }) => {
      let row;
      while (x-- > 0) row = table[x];
      return { y: row[0] };
    },
    /Keep its index instead/,
    'while',
  ],
  [({ x, v }) => ({ y: v[x > 0] }), /a boolean cannot be an index/, 'x > 0'],
  [
    ({ long }) => ({ y: long.reduce((sum, e) => sum + e * SHARED_OPTIONS.gian) }),
    /this is undefined\. Check its spelling/,
    'e * SHARED_OPTIONS',
  ],
  [({ x }) => ({ y: (x > 0 ? undefined : 1) ?? Math.random() }), /cannot be reproduced/, 'random()'],
  [({ xx }) => ({ y: xx }), /no input `xx`.*: x, v, long/, 'xx }'],
  [({ v }) => ({ y: v * 2 }), /a number is needed here, but this is an array\. Take an element/, 'v * 2'],
  [({ x }) => ({ y: x[0] }), /cannot read an element of a number/, '0]'],
  [({ v }) => ({ y: v[3] }), /index 3 is out of range for an array of 3/, '3]'],
  [({ x }) => ({ y: x * SHARED.size }), /arrays have no `size`/, 'size'],
  [({ x }) => ({ y: x + Math.random() }), /Use the function's `random` parameter/, 'random()'],
  [({ x }) => ({ y: Math.sine(x) }), /`sine` is not supported here/, 'sine'],
  [(_, random) => ({ y: random.uniform() }), /Pass the option \{ random \}/, 'random.'],
  [({ x }) => (console.log(x), { y: x }), /Return the values that you want to see/, 'console'],
  [({ x }) => ({ y: x + ++calls }), /`calls` cannot be changed, because it is captured/, '++calls'],
  [({ x }) => ({ y: (SHARED[0] = x) }), /this array cannot be changed, because it is captured/, 'SHARED[0]'],
  [({ table }) => ({ y: (table[0][0] = 1) }), /a whole tensor cannot be changed/, 'table[0]'],
  [() => ({ y: v[0] }), /a tensor cannot be captured.*whole\(\)/, 'v[0]'],
  [({ x }) => ({ y: x * nowhere }), /`nowhere` is not defined/, 'nowhere'],
  [({ x }) => ({ y: bound(x) }), /native or bound/, 'bound(x)'],
  [({ x }) => ({ y: new Map().size }), /Use a plain object/, 'new Map'],
  [({ x }) => ({ y: { a: 1 }[x] }), /key must be known when compiling/, 'x]'],
  [({ x }) => ({ y: `${x}` }), /cannot become a string/, '`${x}`'],
  [({ v }) => ({ y: v.toSorted()[0] }), /Pass \(a, b\) => a - b/, 'toSorted'],
  [({ v }) => ({ y: v.map((e) => e.a.b)[0] }), /cannot read the property `a` of a number/, 'a.b'],
  [({ x }) => ({ y: countDown(x) }), /nested more than 64 deep.*use a loop/, 'countDown(n - 1)'],
  [({ x }) => ({ y: Array(x | 0).length }), /greatest length must be known/, 'Array('],
  [async ({ x }) => ({ y: x }), /Use a plain function/, 'async'],
  [
    ({ x }) => {
      try {
        return { y: x };
      } finally {
        x++;
      }
    },
    /Test for the bad case with `if`/,
    'try',
  ],
  [
    ({ x }) => {
      const all = [];
      while (x-- > 0) all.push(x);
      return { y: all.length };
    },
    /cannot grow in a loop/,
    'push',
  ],
  [
    ({ x }) => {
      let a = [1];
      while (x-- > 0) a = [a[0] + 1];
      a[0] = 1;
      return { y: a[0] };
    },
    /copy this one first/,
    'a[0] = 1',
  ],
  [
    ({ v }) => {
      if (v.length !== 4) throw new Error();
    },
    /always throws here/,
    'throw',
  ],
];

test.each(REFUSALS.map(([compute, message, text]) => [message, compute, text]))(
  'refuses with %s, and points at the place',
  (message, compute, text) => {
    const found = messageOf(compute);
    const [summary, place, line, caret] = found.split('\n');
    expect(summary).toMatch(message);
    expect(place).toMatch(/\(errors\.test\.ts:\d+\):$/);
    expect(line.slice(caret.indexOf('^')).slice(0, text.length), found).toBe(text);
  },
);

test('names the function, its file and line, and the calls that led there', () => {
  const line = Number(new Error().stack.match(/test\.ts:(\d+)/)[1]);
  const speedOf = (body) => body.speed * 2;
  function step({ x }) {
    return { y: speedOf({ sped: x }) };
  }
  expect(messageOf(step).split('\n')).toEqual([
    'rowwise(step): a number is needed here, but this is undefined. Check its spelling, and that it had a value when the kernel was made',
    `  in speedOf (errors.test.ts:${line + 1}):`,
    '    const speedOf = (body) => body.speed * 2;',
    '                              ^',
    `  in step (errors.test.ts:${line + 3}):`,
    '    return { y: speedOf({ sped: x }) };',
    '                ^',
  ]);
});

test.each([
  [({ x }) => ({ z: x }), /result has no `y`.*: z/],
  [({ x }) => x, /must be an object such as \{ y \}, but is a number/],
  [({ v }) => ({ y: v }), /`y` must be a number, to match its tensor, but the function gives an array/],
  [Math.abs, /native or bound/],
  [({ x }) => ({ y: x + doubling(40) }), /more than 1000000 steps/],
  [({ x }) => ({ y: squaring(x, 16) }), /more than 50000 instructions/],
  [({ x }) => ({ y: Array(20_000).fill(x)[x] }), /need \d+ bytes per row, and the limit is 65536/],
  [({ x }) => ({ y: Array(2 ** 30).fill(x)[0] }), /at most 65536 elements/],
])('refuses a wrong result or a program past the limits (%#)', (compute, message) => {
  expect(messageOf(compute)).toMatch(message);
});
