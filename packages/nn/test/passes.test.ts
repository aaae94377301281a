import { fill } from '@warpline/cuda-core';
import { describeDevices, describeRuns, expectSame, isEmulated, seeded } from '@warpline/testing';
import { describe, expect, it } from 'vitest';
import {
  build,
  expectMatchesReference,
  expectNear,
  forecaster,
  Q_NETWORK,
  referenceFor,
  writeOutputGrad,
} from './support/networks.ts';
import { Reference, type Spec } from './support/reference.ts';

const relu = (outputs): Spec => ({ dense: outputs, activation: 'relu' });
const tanh = (outputs): Spec => ({ dense: outputs, activation: 'tanh' });
const selecting = { keepFirst: 5, selects: true };

const SMALL: [string, Spec[], number[]][] = [
  ['one weight', [{ dense: 1, bias: false }], [1]],
  [
    'every activation',
    [relu(7), { dense: 5, activation: 'leakyRelu' }, tanh(6), { dense: 3, activation: 'sigmoid' }],
    [19, 5],
  ],
  [
    'activations that need their input',
    [
      { dense: 7, activation: 'gelu' },
      { residual: [{ dense: 7, activation: 'silu' }] },
      { dense: 3, activation: 'gelu' },
    ],
    [19, 5],
  ],
  ['a layer norm alone', [{ layerNorm: 'none' }], [5, 3]],
  [
    'layer norms among other layers',
    [
      tanh(37),
      { layerNorm: 'relu' },
      { residual: [{ dense: 37 }, { layerNorm: 'none' }] },
      { layerNorm: 'gelu' },
    ],
    [3, 7, 5],
  ],
  ['a filter alone', [{ filter: 3 }], [2, 7, 5]],
  ['more lags than rows', [{ dense: 4 }, { residual: [{ filter: 11 }] }, { dense: 2 }], [3, 5, 3]],
  ['windows of one row', [{ residual: [{ filter: 2 }] }, tanh(3)], [21, 1, 4]],
  ['a residual that ends in an activation', [tanh(6), { residual: [relu(6)] }], [9, 3]],
  [
    'residuals in residuals',
    [tanh(4), { residual: [{ residual: [{ residual: [tanh(5), { dense: 4 }] }] }, tanh(4)] }, { dense: 2 }],
    [18, 3],
  ],
  ['a selection after a ReLU', [{ residual: [relu(9), selecting, { dense: 4 }] }], [20, 4]],
  ['a selection at the end', [relu(9), selecting], [6, 4]],
  ['a selection after tanh', [tanh(9), selecting, { dense: 2 }], [6, 4]],
  ['a selection that is skipped round', [relu(9), { residual: [selecting] }, { dense: 2 }], [6, 4]],
  ['a skip from a selection', [relu(9), selecting, { residual: [{ dense: 9 }] }], [6, 4]],
  ['custom layers with weights', [{ append: true }, tanh(4), { append: true }, { dense: 3 }], [35, 2]],
];

const LARGER: [string, Spec[], number[]][] = [
  ['the forecaster', forecaster({ keepFirst: 70, selects: true }), [9, 32, 64]],
  ['the forecaster with a plain custom layer', forecaster({ keepFirst: 70, selects: false }), [2, 32, 64]],
  ['the Q-network', Q_NETWORK, [70, 72]],
  ['a layer norm over many rows', [{ layerNorm: 'tanh' }], [2100, 17]],
  ['a layer norm whose rows take several warps', [{ layerNorm: 'none' }], [7, 601]],
  ['a layer norm whose rows do not fit in registers', [{ layerNorm: 'none' }], [2, 4200]],
  ['a layer norm over more long rows than blocks', [{ layerNorm: 'none' }], [19, 4099]],
  ['odd sizes', [tanh(33), { residual: [{ filter: 6 }] }, tanh(81), { dense: 17 }], [7, 13, 69]],
  ['more layers than one launch takes', Array.from({ length: 15 }, () => ({ residual: [tanh(8)] })), [40, 8]],
  ['wide layers beside a filter', [{ filter: 2 }, tanh(259), { dense: 70 }], [3, 23, 132]],
  ['layers too wide for shared memory', [tanh(300), { residual: [tanh(300)] }, { dense: 5 }], [37, 260]],
  ['wide layers of odd sizes', [{ dense: 259 }, tanh(263)], [3, 3]],
  [
    'rows too wide for shared memory',
    [{ residual: [{ filter: 2 }] }, { residual: [{ filter: 3 }, selecting] }],
    [2, 3, 4001],
  ],
  [
    'windows too long for shared memory',
    [tanh(6), { residual: [{ filter: 37 }] }, { dense: 2 }],
    [2, 301, 3],
  ],
  ['many rows', [tanh(5), { dense: 2 }], [isEmulated ? 1100 : 18_000, 3]],
];

describeRuns('forward and backward', (device, run) => {
  describe.each(device.kind === 'cuda' ? ['tf32', 'f32'] : ['f32'])('in %s', (precision) => {
    it.each([...SMALL, ...LARGER])('match float64 for %s', (_, specs, shape) => {
      const { net, input } = build(device, specs, shape, precision);
      const pass = net.bind(input, { inputGrad: true });
      writeOutputGrad(net, specs, pass);
      fill(net.gradients, NaN);
      run(() => {
        pass.forward();
        pass.backward();
      });
      expectNear(
        pass.inputGrad.readSync(),
        expectMatchesReference(net, specs, pass),
        precision === 'tf32' ? 2e-3 : 2e-5,
      );
    });
  });
});

describeRuns('gradients', (device, run) => {
  it.each(SMALL)('match central differences for %s', (_, specs, shape) => {
    const { net, input } = build(device, specs, shape, 'f32');
    const pass = net.bind(input);
    const outputGrad = seeded(2).floats(pass.outputGrad.size);
    pass.outputGrad.write(outputGrad);
    run(() => {
      pass.forward();
      pass.backward();
    });
    const weights = Float64Array.from(net.weights.readSync());
    const values = { data: Float64Array.from(input.readSync()), cols: net.inputs };
    const lossWith = (index, change) => {
      const reference = new Reference(weights.with(index, weights[index] + change), shape.at(-2) ?? 1);
      return reference
        .run(specs, values)[0]
        .data.reduce((loss, value, at) => loss + value * outputGrad[at], 0);
    };
    const differences = weights.map((_, index) => (lossWith(index, 1e-7) - lossWith(index, -1e-7)) / 2e-7);
    expectNear(net.gradients.readSync(), differences, 2e-5);
  });

  it('are overwritten, with the same bits every time', () => {
    const { net, input } = build(device, forecaster(), [6, 32, 64]);
    const pass = net.bind(input);
    writeOutputGrad(net, forecaster(), pass);
    const [first, second] = [1, 2].map(() => {
      run(() => {
        pass.forward();
        pass.backward();
      });
      return net.gradients.readSync();
    });
    expectSame(second, first);
    expectMatchesReference(net, forecaster(), pass);
  });
});

describeDevices('precision', (device) => {
  it('is within 0.1% of unrounded float64 by default', () => {
    const specs = [tanh(64), { dense: 16 }];
    const { net, input } = build(device, specs, [32, 64]);
    const pass = net.bind(input);
    pass.forward();
    const exact = build(device, specs, [32, 64], 'f32').net;
    expectNear(pass.output.readSync(), referenceFor(exact, specs, input).output, 1e-3);
  });

  it('keeps a NaN in its own window, from its own row on', () => {
    const { net, input } = build(device, [relu(5), { residual: [{ filter: 2 }] }, relu(3)], [3, 6, 2]);
    input.write(input.readSync().with((6 + 2) * 2, NaN));
    const pass = net.bind(input);
    pass.forward();
    const spoilt = Array.from(pass.output.readSync()).flatMap((value, at) =>
      Number.isNaN(value) ? [at] : [],
    );
    expect(spoilt).toEqual([24, 25, 26, 27, 28, 29]);
  });
});
