import { describeDevices, hasRoom, isEmulated, seeded } from '@warpline/testing';
import { topk } from '@warpline/topk';
import { expect, test } from 'vitest';
import { expectTopK, inputs } from './reference.ts';

describeDevices(
  'topk on long rows',
  (device) => {
    test.each(Object.keys(inputs))('%s', (name) => {
      const random = seeded(name.length);
      for (const [rows, cols, k] of [
        [1, 16_000, 1 + random.below(16_000)],
        [2, 30_001, 70],
        [1, 70_000, 3],
        [1, 40_001, 1 + random.below(40_001)],
        [1, 140_001, 2000],
      ]) {
        const data = inputs[name](random, rows * cols);
        expectTopK(device, (work) => work(), {
          data,
          rows,
          k,
          sorted: random.below(2) === 0,
          margin: random.below(2),
        });
      }
    });

    test.each([
      ['descending', (column) => -column],
      ['rising in steps', (column) => Math.floor(column / 3000)],
      ['one noisy hill', (column, noise) => Math.round(40 * noise) - Math.abs(column - 100_000)],
    ])('%s scores, whose best tiles are neighbours', (_, scoreAt) => {
      const random = seeded(1);
      const data = new Float32Array(150_001).map((_, column) => scoreAt(column, random.normal()));
      for (const k of [300, 1500]) expectTopK(device, (work) => work(), { data, rows: 1, k, margin: 1 });
    });
  },
  { portable: true },
);

describeDevices('topk on large inputs', (device) => {
  test.skipIf(isEmulated).each([
    ['normal', 9000, 128, 32],
    ['half zeros', 600, 2048, 41],
    ['five values', 100, 28_700, 9000],
    ['neighbours', 130, 28_700, 128],
    ['normal', 1, 2 ** 21 + 3, 1024],
    ['ascending', 1, 2 ** 21, 1024],
    ['waves', 3, 2 ** 19 + 1, 2048],
    ['any bits', 1, 2 ** 21, 1],
    ['neighbours', 2, 500_000, 300_000],
  ])('%s: %i rows of %i, k = %i', (name, rows, cols, k) => {
    const data = inputs[name](seeded(k), rows * cols);
    expectTopK(device, (work) => work(), { data, rows, k, sorted: rows < 100, margin: cols % 2 });
  });

  // Only a GPU has a method of its own for these.
  test.runIf(device.kind === 'cuda' && !isEmulated).each([
    ['mostly NaN', 2 ** 22 + 3, 3000],
    ['waves', 2 ** 22, 5000],
  ])('%s: one row of %i, k = %i', (name, cols, k) => {
    expectTopK(device, (work) => work(), {
      data: inputs[name](seeded(k), cols),
      rows: 1,
      k,
      margin: cols % 2,
    });
  });

  test.runIf(device.kind === 'cuda' && hasRoom(device, 31)).each([
    [2 ** 24 + 5, 128],
    [2 ** 20 + 5, 2048],
    [2, 2_000_000_000],
  ])('%i rows of %i, which is past 32-bit offsets', (rows, cols) => {
    using scores = device.tensor('f32', [rows, cols]);
    using indices = device.tensor('i32', [rows, 3]);
    scores
      .rows(rows - 1)
      .columns(cols - 2)
      .write([1, 2]);
    topk(scores, 3, { indices, sorted: true });
    expect([...indices.rows(rows - 2).readSync()]).toEqual([0, 1, 2, cols - 1, cols - 2, 0]);
  });
});
