// What a careless caller might pass instead of the right thing.
import { types } from 'node:util';
import * as core from '@warpline/cuda-core';

const constants = (values) => Object.entries(values).map(([name, value]) => [name, () => value]);

const ANYTHING = [
  ...constants({ undefined, null: null, text: 'text', true: true, 3: 3, symbol: Symbol('odd') }),
  ['a function', () => () => {}],
  ['{}', () => ({})],
  ['[]', () => []],
  ['an object with no prototype', () => Object.create(null)],
  ['a typed array', () => new Int16Array(3)],
  ['a tensor', (_, { device }) => device.tensor('f32', [3])],
];

const NUMBERS = [
  ...[0, 1, 2, -1, 0.5, 33, 1025, NaN, Infinity, -Infinity, 1e-320, 1e39, 1e308].map((n) => [
    `${n}`,
    () => n,
  ]),
  ...[31, 32, 40, 53, 64].map((power) => [`2^${power}`, () => 2 ** power]),
  ['2^31 - 1', () => 2 ** 31 - 1],
  ['one more', (n) => n + 1],
  ['one less', (n) => n - 1],
  ['as text', String],
  ['a bigint', () => 2n],
];

const TEXTS = ['', '__proto__', 'toString', 'u8', 'f64'].map((text) => [`'${text}'`, () => text]);

const LISTS = [
  ['one shorter', (list) => list.slice(1)],
  ['none', (list) => list.slice(0, 0)],
];

const ARRAYS = [
  ['one longer', (list) => [...list, list[0]]],
  ['with holes', (list) => new Array(list.length)],
  ['2^32 - 1 holes', () => new Array(2 ** 32 - 1)],
];

function transferred(array) {
  const copy = array.slice();
  structuredClone(copy, { transfer: [copy.buffer] });
  return copy;
}

const TYPED_ARRAYS = [
  ['transferred', transferred],
  ['all bits set', (array) => new array.constructor(new Uint8Array(array.byteLength).fill(255).buffer)],
];

const OBJECTS = [['with an unknown key', (object) => ({ ...object, misspelt: 1 })]];

const like = (tensor, shape = tensor.shape, dtype = tensor.dtype) => tensor.device.tensor(dtype, shape);
const withAxis = (tensor, axis, change) =>
  like(tensor, tensor.shape.with(axis, change(tensor.shape.at(axis))));

function holding(tensor, view) {
  core.copy(tensor, view);
  return view;
}

function filled(tensor, byte) {
  const copy = like(tensor);
  core.fill(copy.reinterpret('u8'), byte);
  return copy;
}

function disposed(resource) {
  resource.dispose();
  return resource;
}

// The first other tensor that is large enough, seen in this one's shape and dtype.
function overlapping(tensor, others, skip) {
  const fits = (other) =>
    other !== tensor && other.contiguous && other.byteLength >= tensor.byteLength + skip;
  const other = others.find(fits);
  const bytes = other.reinterpret('u8').reshape([other.byteLength]);
  return bytes
    .rows(skip, skip + tensor.byteLength)
    .reinterpret(tensor.dtype)
    .reshape(tensor.shape);
}

const TENSORS = [
  ['disposed', (tensor) => disposed(like(tensor))],
  ['on another device', (tensor, { otherDevice }) => otherDevice.tensor(tensor.dtype, tensor.shape)],
  ...['u8', 'bf16', 'i32', 'f32', 'u64'].map((dtype) => [
    dtype,
    (tensor) => like(tensor, tensor.shape, dtype),
  ]),
  ['a scalar', (tensor) => like(tensor, [])],
  ['flat', (tensor) => like(tensor, [tensor.size])],
  ['with another axis', (tensor) => like(tensor, [2, ...tensor.shape])],
  ['transposed', (tensor) => like(tensor, tensor.shape.toReversed())],
  ['a row more', (tensor) => withAxis(tensor, 0, (length) => length + 1)],
  ['a row less', (tensor) => withAxis(tensor, 0, (length) => length - 1)],
  ['no rows', (tensor) => withAxis(tensor, 0, () => 0)],
  ['a column more', (tensor) => withAxis(tensor, -1, (length) => length + 1)],
  ['a column less', (tensor) => withAxis(tensor, -1, (length) => length - 1)],
  ['no columns', (tensor) => withAxis(tensor, -1, () => 0)],
  ['2^40 empty rows', (tensor) => like(tensor, [2 ** 40, 0])],
  ['a view of columns', (tensor) => holding(tensor, withAxis(tensor, -1, (length) => length + 1).columns(1))],
  [
    'unaligned',
    (tensor) =>
      holding(
        tensor,
        like(tensor, [tensor.size + 1])
          .rows(1)
          .reshape(tensor.shape),
      ),
  ],
  ['pinned', (tensor) => holding(tensor, tensor.device.pinned(tensor.dtype, tensor.shape))],
  ['zeros', (tensor) => like(tensor)],
  ['NaN or -1', (tensor) => filled(tensor, 0xff)],
  ['huge', (tensor) => filled(tensor, 0x7f)],
  ['hugely negative', (tensor) => filled(tensor, 0xfe)],
  ['on top of another', (tensor, { tensors }) => overlapping(tensor, tensors, 0)],
  ['partly over another', (tensor, { tensors }) => overlapping(tensor, tensors, 8)],
];

const RESOURCES = [['disposed', disposed]];
const DEVICES = [['another device', (_, { otherDevice }) => otherDevice]];

/** Whether a value is an options object or the like, whose properties are arguments too. */
export function isPlainObject(value) {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** Pairs of a name and a function that makes the odd value, from the right one and its surroundings. */
export function oddValuesFor(value) {
  const kinds = [
    [true, ANYTHING],
    [typeof value === 'number', NUMBERS],
    [typeof value === 'string', TEXTS],
    [Array.isArray(value), [...LISTS, ...ARRAYS]],
    [types.isTypedArray(value), [...LISTS, ...TYPED_ARRAYS]],
    [isPlainObject(value), OBJECTS],
    [value instanceof core.Tensor, TENSORS],
    [value instanceof core.Resource, RESOURCES],
    [value instanceof core.Device, DEVICES],
  ];
  return kinds.flatMap(([applies, odd]) => (applies ? odd : []));
}
