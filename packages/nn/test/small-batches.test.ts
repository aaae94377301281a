import { fill, sizeOf } from '@warpline/cuda-core';
import { Network, perMember } from '@warpline/nn';
import { describeDevices, expectSame, isEmulated, seeded } from '@warpline/testing';
import { it } from 'vitest';
import { build, expectMatchesReference, expectNear, layersOf, writeOutputGrad } from './support/networks.ts';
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
        const layers = layersOf(rows < 100 ? [tanh(97), tanh(97), { dense: 3 }] : [tanh(9), { dense: 3 }]);
        const run = (options, shape, values, outputGrad) => {
          const net = new Network(device, layers, { inputs: 5, ...options });
          const input = device.from(values, shape);
          const pass = net.bind(options.members ? perMember(input) : input);
          pass.outputGrad.write(outputGrad);
          pass.forward();
          pass.backward();
          return [pass.output.readSync(), net.gradients.readSync()];
        };
        const [values, outputGrad] = [5, 3].map((width) => seeded(width).floats(sizeOf([2, rows, width])));
        const second = (both) => both.slice(both.length / 2);
        const [outputs, gradients] = run({ members: 2, seed: 1 }, [2, rows, 5], values, outputGrad);
        const lone = run({ seed: 2 }, [rows, 5], second(values), second(outputGrad));
        expectSame(second(outputs), lone[0]);
        expectNear(second(gradients), lone[1], 1e-4);
      },
    );
  },
  { portable: true },
);
