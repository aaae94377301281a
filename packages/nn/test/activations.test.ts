import { dense, Network } from '@warpline/nn';
import { describeDevices, expectClose } from '@warpline/testing';
import { expect, it } from 'vitest';
import { FUNCTIONS } from './support/reference.ts';

describeDevices('activations', (device) => {
  // One weight of 1, so the layer is the function itself.
  function apply(activation, inputs) {
    const net = new Network(device, dense(1, { activation, bias: false }), { inputs: 1, precision: 'f32' });
    net.weights.write([1]);
    const pass = net.bind(device.from(Float32Array.from(inputs), [inputs.length, 1]), { inputGrad: true });
    pass.outputGrad.write(inputs.map(() => 1));
    pass.forward();
    pass.backwardInput();
    return [pass.output.readSync(), pass.inputGrad.readSync()];
  }

  it.each([
    ['tanh', [-1, -1, 1, 1]],
    ['sigmoid', [0, 0, 1, 1]],
    ['gelu', [0, 0, 200, 1e30]],
    ['silu', [0, 0, 200, 1e30]],
  ])('%s is accurate, saturates and propagates NaN', (activation, limits) => {
    const inputs = Array.from({ length: 500 }, (_, index) => Math.fround((index - 250) / 20.7));
    for (const [order, found] of apply(activation, inputs).entries()) {
      expectClose(found, inputs.map(FUNCTIONS[activation][order]), { relative: 1e-6, absolute: 1e-6 });
    }
    const [extremes, slopes] = apply(activation, [-1e30, -200, 200, 1e30]);
    expectClose(extremes, limits);
    expect(slopes.every(Number.isFinite)).toBe(true);
    expect(apply(activation, [NaN])[0][0]).toBeNaN();
  });

  it('tanh keeps its digits near zero', () => {
    const inputs = [1e-20, -3e-7, 2e-3];
    expectClose(apply('tanh', inputs)[0], inputs.map(Math.tanh), { relative: 1e-6, absolute: 0 });
  });
});
