import { Random } from '@warpline/cuda-core';
import { gather, memberIndex, rowIndex, rowLoss, rowwise, scan, stacked, whole } from '@warpline/kernel';
import { describeDevices, describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, test } from 'vitest';
import { assembleEveryProgram } from './support/assembler.ts';

assembleEveryProgram();

const MEMBERS = 3;
const everyMember = Array.from({ length: MEMBERS }, (_, member) => member);
const partOf = (tensor, member) => tensor.rows(member, member + 1).reshape(tensor.shape.slice(1));
const partsOf = (tensors, member) =>
  Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, partOf(tensor, member)]));

describeRuns('members', (device, run) => {
  const values = seeded(1);
  const floats = (...shape) =>
    device.from(values.floats(shape.reduce((a, b) => a * b, MEMBERS)), [MEMBERS, ...shape]);
  const zerosLike = (tensors) =>
    Object.fromEntries(
      Object.entries(tensors).map(([name, { shape }]) => [name, device.tensor('f32', shape)]),
    );
  function expectSameTensors(found, expected) {
    for (const name of Object.keys(expected)) expectSame(found[name].readSync(), expected[name].readSync());
  }

  test.each([5, 700])('a loss over %i rows equals a call for each member', (rows) => {
    const compute = ({ x, gain, table, offset, row, member }) => ({
      loss: (gain * x[0] + table[row % 40] * x[1] + offset) ** 2,
      place: 1000 * member + row,
    });
    const given = { x: floats(rows, 3).columns(1), gain: floats(), table: floats(40) };
    const offset = device.from(Float32Array.of(0.5), []);
    const shapes = { ...given, loss: given.gain, place: floats(rows) };
    const [found, expected] = [zerosLike(shapes), zerosLike(shapes)];
    const call = (kernel, { table, ...inputs }, { loss, place, ...gradients }, member) =>
      kernel({ ...inputs, table: whole(table), offset, row: rowIndex, member }, { loss, place, gradients });

    run(() => call(rowLoss(compute, { members: true }), given, found, memberIndex));
    const alone = rowLoss(compute);
    for (const member of everyMember) call(alone, partsOf(given, member), partsOf(expected, member), member);
    expectSameTensors(found, expected);
  });

  test('a scan equals a call for each member', () => {
    const step = ({ sum }, { x }) => ({ state: { sum: sum / 2 + x }, y: sum });
    const options = { axes: ['rows', 'time'], reverse: true };
    const x = floats(4, 9);
    const [found, expected] = [0, 1].map(() => zerosLike({ y: x, sum: floats(4) }));
    const call = (kernel, x, { y, sum }) => kernel({ x }, { y }, { state: { sum } });
    run(() => call(scan(step, { ...options, members: true }), x, found));
    for (const member of everyMember) call(scan(step, options), partOf(x, member), partsOf(expected, member));
    expectSameTensors(found, expected);
  });

  test.each([4, 600])('each member draws its own numbers for %i rows, and backward repeats them', (rows) => {
    const compute = ({ x }, random) => ({ y: x * random.uniform() });
    const ones = device.from(new Float32Array(MEMBERS * rows).fill(1), [MEMBERS, rows]);
    const [y, slope, alone] = [floats(rows), floats(rows), device.tensor('f32', [rows])];
    const [random, twin] = [new Random(device, 1), new Random(device, 1)];
    const kernel = rowwise(compute, { members: true });
    run(() => {
      kernel({ x: ones }, { y }, { random });
      kernel.backward({ x: ones }, { y: ones }, { x: slope }, { random });
    }, 3);
    run(() => rowwise(compute)({ x: partOf(ones, 0) }, { y: alone }, { random: twin }), 3);

    expect(random.counter.readSync()[1]).toBe(3n);
    expect(new Set(y.readSync()).size).toBe(MEMBERS * rows);
    expectSame(partOf(y, 0).readSync(), alone.readSync());
    expectSame(slope.readSync(), y.readSync());
  });

  test.each([1, 4, 20])('a stacked input of width %i equals its parts side by side', (width) => {
    const [parts, rows] = [2, 300];
    const compute = ({ x }) => Math.min(...x.map((part) => part.reduce((sum, value) => sum / 2 + value)));
    const swapAxes = (values) =>
      values.map((_, at) => {
        const [column, part, row] = [
          at % width,
          Math.floor(at / width) % parts,
          Math.floor(at / width / parts),
        ];
        return values[((Math.floor(row / rows) * parts + part) * rows + (row % rows)) * width + column];
      });
    const x = floats(parts, rows, width);
    const swapped = device.from(swapAxes(x.readSync()), [MEMBERS, rows, parts, width]);
    const [found, expected] = [x, swapped].map((input) => zerosLike({ loss: floats(rows), x: input }));
    const loss = rowLoss(compute, { members: true });
    run(() => loss({ x: stacked(x) }, { loss: found.loss, gradients: { x: found.x } }));
    loss({ x: swapped }, { loss: expected.loss, gradients: { x: expected.x } });
    expectSame(found.loss.readSync(), expected.loss.readSync());
    expectSame(swapAxes(found.x.readSync()), expected.x.readSync());
  });

  test('gather numbers rows across leading axes, within each member', () => {
    const sources = { index: floats(2, 30), pair: floats(2, 30, 2) };
    const order = [59, 0, 7, 7, 31, 2, 3, 4, 5, 58, 1, 30];
    const indices = device.from(Int32Array.from(order), [MEMBERS, 4]).columns(1);
    const targets = { index: floats(3), pair: floats(3, 2) };
    const alone = floats(2);
    run(() => {
      gather(sources, indices, targets, { members: true });
      gather(partsOf(sources, 1), partOf(indices, 1), { pair: alone });
    });
    const rows = everyMember.flatMap((member) =>
      order.slice(4 * member + 1, 4 * member + 4).map((row) => 60 * member + row),
    );
    const [numbers, pairs] = [sources.index.readSync(), sources.pair.readSync()];
    expect([...targets.index.readSync()]).toEqual(rows.map((row) => numbers[row]));
    expect([...targets.pair.readSync()]).toEqual(rows.flatMap((row) => [pairs[2 * row], pairs[2 * row + 1]]));
    expectSame(alone.readSync(), partOf(targets.pair, 1).readSync());
  });
});

describeDevices('members', (device) => {
  const tensor = (...shape) => device.tensor('f32', shape);

  test('a generator advances once per call, however many blocks draw from it', () => {
    const random = new Random(device, 1);
    const draw = rowwise((_, random) => ({ y: random.uniform() }), { members: true });
    for (const members of [1024, 1025, 2]) draw({}, { y: tensor(members, 1) }, { random });
    expect(random.counter.readSync()[1]).toBe(3n);
  });

  test('a fault counts rows over all members', () => {
    const indices = device.from(Int32Array.of(0, 1, 2, 0, 5, 0), [2, 3]);
    gather({ x: tensor(2, 5) }, indices, { x: tensor(2, 3) }, { members: true });
    expect(() => device.synchronizeSync()).toThrow('rowwise(gather): an index is out of range (element 4)');
  });

  test('tensors that do not fit are refused', () => {
    const loss = rowLoss(({ x }) => x, { members: true });
    expect(() => loss({ x: tensor(2, 5) }, { loss: tensor(3) })).toThrow('of 2 members');
    expect(() => loss({ x: tensor(2, 5) }, { loss: tensor() })).toThrow('begins with 1 to 65535 members');
    const square = tensor(2, 2, 1);
    expect(() => rowwise((row) => row)({ x: stacked(square) }, { x: square })).toThrow(
      'must not share memory',
    );
    expect(() => gather({ x: tensor(5, 3) }, tensor(4), { x: tensor(4, 2) })).toThrow('rows of shape [2]');
  });
});
