// Large passes work on packed copies. WARPLINE_PACKING makes these small ones do so too.
import { fill, openDevice } from '@warpline/cuda-core';
import { Network, perMember } from '@warpline/nn';
import { describeDevices, expectSame, isEmulated, seeded } from '@warpline/testing';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import {
  build,
  expectMatchesReference,
  expectNear,
  forecaster,
  layersOf,
  referenceFor,
  writeOutputGrad,
} from './support/networks.ts';
import type { Spec } from './support/reference.ts';

const relu = (outputs): Spec => ({ dense: outputs, activation: 'relu' });
const tanh = (outputs): Spec => ({ dense: outputs, activation: 'tanh' });

const NETWORKS: [string, Spec[], number[]][] = [
  ['one weight', [{ dense: 1, bias: false }], [1]],
  ['odd sizes', [tanh(131), { dense: 67, activation: 'sigmoid' }, { dense: 3 }], [135, 37]],
  ['copies that lie in place of their matrices', [tanh(128), tanh(64), { dense: 64 }], [128, 64]],
  [
    'a derivative from the input',
    [
      { dense: 70, activation: 'gelu' },
      { dense: 5, activation: 'silu' },
    ],
    [20, 9],
  ],
  [
    'residuals',
    [tanh(20), { residual: [{ residual: [tanh(7), { dense: 20 }] }, { dense: 20 }] }, tanh(4)],
    [18, 3],
  ],
  ['filters and custom layers', forecaster({ keepFirst: 70, selects: true }), [2, 32, 64]],
  ['more layers than one launch takes', Array.from({ length: 13 }, () => tanh(8)), [5, 8]],
];

/** Small whole numbers, mostly zeros, with which every product and sum below is exact in any precision. */
function wholeNumbers(count, seed, density) {
  const random = seeded(seed);
  return Float32Array.from({ length: count }, () =>
    random.uniform() < density ? 2 * random.below(2) - 1 : 0,
  );
}

function train(pass) {
  pass.forward();
  pass.backward();
}

describeDevices(
  'packed passes',
  (device) => {
    beforeEach(() => vi.stubEnv('WARPLINE_PACKING', 'always'));
    afterEach(() => vi.unstubAllEnvs());

    describe.runIf(device.kind === 'cuda').each(['tf32', 'bf16'] as const)('in %s', (precision) => {
      it.each(NETWORKS)('match float64 for %s', (_, specs, shape) => {
        const { net, input } = build(device, specs, shape, precision);
        const pass = net.bind(input, { inputGrad: true });
        writeOutputGrad(net, specs, pass);
        fill(net.gradients, NaN);
        train(pass);
        const inputGrad = pass.inputGrad.readSync();
        const { tolerance } = referenceFor(net, specs, input);
        expectNear(inputGrad, expectMatchesReference(net, specs, pass), tolerance);
        fill(pass.inputGrad, NaN);
        pass.backwardInput();
        expectSame(pass.inputGrad.readSync(), inputGrad);
      });

      it.each([
        [
          'large tiles',
          isEmulated ? 500 : 16_411,
          isEmulated ? 249 : 499,
          isEmulated ? [250, 125] : [500, 251],
        ],
        ['split weight gradients', isEmulated ? 2100 : 5003, 9, [33, 7]],
      ])('are exact on whole numbers, with views, a kept layer and %s', (_, rows, inputs, widths) => {
        const specs = [...widths.map(relu), { dense: 3 }];
        using cpu = openDevice('cpu');
        const [packed, plain] = [device, cpu].map((device) => {
          const input = device.tensor('f32', [rows, inputs + 2]).columns(1, inputs + 1);
          input.write(wholeNumbers(input.size, 1, 0.3));
          const net = new Network(device, layersOf(specs), { inputs, precision });
          net.weights.write(wholeNumbers(net.weights.size, 2, 0.1));
          const output = device.tensor('f32', [rows, 5]).columns(1, 4);
          const pass = net.bind(input, { inputGrad: true, keep: ['layer1'], output });
          pass.outputGrad.write(wholeNumbers(output.size, 3, 0.5));
          train(pass);
          return [output, pass.activations.layer1, pass.inputGrad, net.gradients].map((each) =>
            each.readSync(),
          );
        });
        for (const [index, expected] of plain.entries()) expectNear(packed[index], expected, 1e-6);
      });

      it('leave the rows past backwardBatch out of the gradients, even if they hold NaN', () => {
        const { net, input } = build(device, [tanh(64), { dense: 2 }], [64, 6], precision);
        fill(input.rows(37), NaN);
        const [part, alone] = [net.bind(input, { backwardBatch: 37 }), net.bind(input.rows(0, 37))].map(
          (pass) => {
            pass.outputGrad.write(seeded(1).floats(37 * 2));
            train(pass);
            return net.gradients.readSync();
          },
        );
        expect(part.every(Number.isFinite)).toBe(true);
        expectNear(part, alone, precision === 'bf16' ? 1e-2 : 1e-5);
      });

      it.each([false, true])('give each member what it gets alone (inputs shared: %s)', (isShared) => {
        const [members, rows, inputs] = [3, 192, 7];
        const layers = layersOf([tanh(64), relu(9), { dense: 3 }]);
        const net = new Network(device, layers, { inputs, members, precision });
        const input = device.from(seeded(1).floats(members * rows * inputs), [members, rows, inputs]);
        const part = (tensor, member) => tensor.rows(member, member + 1).readSync();
        const inputOf = (member) => device.from(part(input, isShared ? 0 : member), [rows, inputs]);
        const pass = net.bind(isShared ? inputOf(0) : perMember(input));
        pass.outputGrad.write(seeded(2).floats(pass.outputGrad.size));
        train(pass);
        const lone = new Network(device, layers, { inputs, precision });
        for (let member = 0; member < members; member++) {
          lone.weights.write(part(net.weights, member));
          const alone = lone.bind(inputOf(member));
          alone.outputGrad.write(part(pass.outputGrad, member));
          train(alone);
          expectSame(part(pass.output, member), alone.output.readSync());
          expectNear(part(net.gradients, member), lone.gradients.readSync(), 1e-5);
        }
      });
    });

    it('refuse an unknown WARPLINE_PACKING on a GPU, and ignore it on the CPU', () => {
      vi.stubEnv('WARPLINE_PACKING', 'sometimes');
      const { net, input } = build(device, [{ dense: 2 }], [3, 3]);
      if (device.kind === 'cuda') expect(() => net.bind(input)).toThrow(/WARPLINE_PACKING/);
      else expect(net.bind(input).output.shape).toEqual([3, 2]);
    });
  },
  { portable: !isEmulated },
);
