import { fill } from '@warpline/cuda-core';
import { dense, Network } from '@warpline/nn';
import { describeRuns, expectSame, seeded } from '@warpline/testing';
import { expect, it } from 'vitest';
import { build, expectNear } from './support/networks.ts';
import type { Spec } from './support/reference.ts';

const MIXED: Spec[] = [
  { dense: 6, activation: 'silu' },
  { append: true },
  { layerNorm: 'tanh' },
  { residual: [{ filter: 2 }] },
  { dense: 2 },
];
const WIDE: Spec[] = [{ dense: 259, activation: 'tanh' }, { dense: 130 }];

describeRuns('a backward pass', (device, run) => {
  it.each([[MIXED], [WIDE]])("gives the input's gradient alone %#", (specs) => {
    const { net, input } = build(device, specs, [4, 3, 5], 'f32');
    const pass = net.bind(input, { inputGrad: true });
    pass.outputGrad.write(seeded(1).floats(pass.outputGrad.size));
    fill(net.gradients, 7);
    run(() => {
      pass.forward();
      pass.backwardInput();
    });
    expect(new Set(net.gradients.readSync())).toEqual(new Set([7]));
    const alone = pass.inputGrad.readSync();
    fill(pass.inputGrad, 0);
    run(() => pass.backward());
    expectNear(alone, pass.inputGrad.readSync(), 1e-6);
    expect(() => net.bind(input).backwardInput()).toThrow(/inputGrad: true/);
  });

  it('accumulates parts of a batch to the gradients of the whole', () => {
    const { net, input } = build(device, MIXED, [14, 3, 5], 'f32');
    const whole = net.bind(input);
    whole.outputGrad.write(seeded(1).floats(whole.outputGrad.size));
    whole.forward();
    whole.backward();
    const expected = net.gradients.readSync();
    const parts = [
      [0, 3],
      [3, 14],
    ].map(([from, to]) => {
      const part = net.bind(input.rows(from, to), { accumulate: true });
      part.outputGrad.write(whole.outputGrad.rows(from, to).readSync());
      return part;
    });
    run(() => {
      net.zeroGradients();
      for (const part of parts) {
        part.forward();
        part.backward();
      }
    }, 2);
    expectNear(net.gradients.readSync(), expected, 1e-5);
  });

  it("accumulates each member's gradients", () => {
    const net = new Network(device, dense(1), { inputs: 2, members: 2 });
    const pass = net.bind(device.from(new Float32Array([1, 2]), [1, 2]), { accumulate: true });
    pass.outputGrad.write([1, 4]);
    pass.forward();
    run(() => pass.backward(), 2);
    expectSame(net.gradients.readSync(), [2, 4, 2, 8, 16, 8]);
  });
});
