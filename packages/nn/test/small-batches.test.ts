import { fill } from '@warpline/cuda-core';
import { describeDevices, isEmulated } from '@warpline/testing';
import { it } from 'vitest';
import {
  build,
  expectLastMemberLikeLone,
  expectMatchesReference,
  expectNear,
  writeOutputGrad,
} from './support/networks.ts';
import type { Spec } from './support/reference.ts';

const tanh = (outputs): Spec => ({ dense: outputs, activation: 'tanh' });
// The emulator has 4 multiprocessors, so far fewer rows make a block take several tiles.
const MANY_ROWS = isEmulated ? 700 : 20_000;

const CASES: [string, Spec[], number[]][] = [
  ['a large layer between small ones', [tanh(144), tanh(144), { dense: 1 }], [19, 3]],
  ['large layers in a row', [tanh(100), tanh(101), tanh(99), { dense: 2 }], [9, 90]],
  ['a large layer at the end', [tanh(130), { dense: 130 }], [8, 4]],
  ['a skip round large layers', [{ residual: [tanh(130), { dense: 70 }] }, tanh(5)], [11, 70]],
  ['an activation step after a large layer', [{ dense: 97, activation: 'silu' }, tanh(3)], [17, 97]],
  ['slices without outputs', [tanh(17), tanh(4)], [5, 500]],
  ['many rows', [tanh(20), { dense: 19, activation: 'silu' }, { dense: 2 }], [MANY_ROWS + 1, 36]],
];

describeDevices(
  'dense layers',
  (device) => {
    it.runIf(device.kind === 'cuda').each(CASES)('match float64 for %s', (_, specs, shape) => {
      const { net, input } = build(device, specs, shape);
      const pass = net.bind(input, { inputGrad: true });
      writeOutputGrad(net, specs, pass);
      fill(net.gradients, NaN);
      pass.forward();
      pass.backward();
      const inputGrad = expectMatchesReference(net, specs, pass);
      expectNear(pass.inputGrad.readSync(), inputGrad, 2e-3);
      fill(pass.inputGrad, NaN);
      pass.backwardInput();
      expectNear(pass.inputGrad.readSync(), inputGrad, 2e-3);
    });

    it.runIf(device.kind === 'cuda').each([7, 1100])(
      'give members of %i rows the outputs of lone networks',
      (rows) => {
        const specs = rows < 100 ? [tanh(97), tanh(97), { dense: 3 }] : [tanh(9), { dense: 3 }];
        expectLastMemberLikeLone(device, specs, [2, rows, 5]);
      },
    );
  },
  { portable: true },
);
