import { describeDevices, describeRuns, seeded } from '@warpline/testing';
import { test } from 'vitest';
import { type Case, expectTopK, inputs } from './reference.ts';

const OUTPUT_CHOICES: Case['wanted'][] = [['mask'], ['indices'], ['values'], undefined, undefined];

// Each side of every length at which a back end changes its method.
const LENGTHS = [
  1, 3, 32, 33, 64, 65, 127, 128, 129, 256, 512, 513, 1021, 1024, 1025, 2048, 2049, 2305, 4097, 8196, 16_384,
  16_385, 28_672, 28_673,
];

describeDevices('topk against a stable sort', (device) => {
  test.each(LENGTHS)('rows of %i', (cols) => {
    const random = seeded(cols);
    for (const generate of Object.values(inputs)) {
      const rows = 1 + random.below(Math.min(70, Math.ceil(6000 / cols)));
      const few = 1 + random.below(Math.min(cols, 60));
      expectTopK(device, (work) => work(), {
        data: generate(random, rows * cols),
        rows,
        k: [1, few, few, few, 1 + random.below(cols), 1 + random.below(cols), cols][random.below(7)],
        sorted: random.below(2) === 0,
        wanted: OUTPUT_CHOICES[random.below(5)],
        margin: [0, 0, 1, 4][random.below(4)],
      });
    }
  });
});

describeRuns(
  'each method of topk',
  (device, run) => {
    test.each([
      [40, 128, 16],
      [3, 2048, 41],
      [40, 2049, 41],
      [2, 29_000, 20],
      [1, 29_000, 5000],
      [1, 33_000, 600],
    ])('%i rows of %i, k = %i', (rows, cols, k) => {
      const data = inputs['five values'](seeded(k), rows * cols);
      expectTopK(device, (work) => run(work, 2), { data, rows, k, sorted: true });
    });
  },
  { portable: true },
);
