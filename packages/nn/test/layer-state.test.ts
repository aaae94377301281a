import { join } from 'node:path';
import { combineState, copy, DeviceFault, fill, loadState, maximum, saveState } from '@warpline/cuda-core';
import { AdamW, dense, Network, sequential, TargetUpdate } from '@warpline/nn';
import { describeDevices, describeRuns, expectSame, temporaryFolder } from '@warpline/testing';
import { expect, it } from 'vitest';

// Outputs the largest input that it has been trained on. It has no clone(), and its state is in a closure.
function runningMax(device) {
  const peak = device.tensor('f32', [1, 1]);
  return {
    forward({ input, output, training }) {
      if (training) maximum(peak, input, peak);
      copy(peak, output);
    },
    backward: ({ inputGrad }) => copy(peak, inputGrad),
    state: () => ({ peak }),
  };
}

const cloneable = (device) => ({ ...runningMax(device), clone: () => cloneable(device) });

function networkOf(device, ...layers) {
  const net = new Network(device, sequential(dense(1, { bias: false }), ...layers), { inputs: 1 });
  net.weights.write([1]);
  return net;
}

function forward(net, value, training = true) {
  using input = net.device.from(Float32Array.of(value), [1, 1]);
  using pass = net.bind(input, { training });
  pass.forward();
  return pass.output.readSync()[0];
}

const peakOf = (net) => forward(net, 0, false);

describeRuns('the state of a custom layer', (device, run) => {
  it.each([runningMax, cloneable])('is separate in a clone, and in a clone of that: %o', (makeLayer) => {
    const live = networkOf(device, makeLayer(device));
    forward(live, 2);
    const clone = live.clone();
    forward(live, 9);
    expect([peakOf(live), peakOf(clone)]).toEqual([9, 2]);

    const pass = clone.bind(device.from(Float32Array.of(5), [1, 1]), { inputGrad: true });
    run(() => {
      pass.forward();
      pass.backward();
    }, 2);
    expect([peakOf(live), peakOf(clone), pass.inputGrad.readSync()[0]]).toEqual([9, 5, 5]);

    const second = clone.clone();
    clone.dispose();
    expect(peakOf(second)).toBe(5);
    run(() => second.copyFrom(live));
    expect(peakOf(second)).toBe(9);
  });

  it.each([
    ['TargetUpdate', (live, target) => new TargetUpdate(live, target)],
    ['AdamW', (live, target) => new AdamW(live, { learningRate: 0, target })],
  ])('is copied exactly by %s, on the steps that move the target', (_, makeUpdate) => {
    const live = networkOf(device, runningMax(device));
    const network = live.clone();
    const update = makeUpdate(live, { network, rate: 0.5, every: 2 });
    const peaks = [1, 2, 3, 4].map((value) => {
      forward(live, value);
      run(() => update.step());
      return peakOf(network);
    });
    expect(peaks).toEqual([0, 2, 2, 4]);
  });

  it('is not copied by a step that AdamW skips', () => {
    const live = networkOf(device, runningMax(device));
    const network = live.clone();
    const adam = new AdamW(live, { target: { network } });
    forward(live, 3);
    fill(live.gradients, NaN);
    run(() => adam.step());
    expect(() => device.synchronizeSync()).toThrow(DeviceFault);
    expect(peakOf(network)).toBe(0);
  });

  it('may be many tensors of any dtype, and views', () => {
    const dtypes = ['u8', 'f16', 'i32', 'f64'] as const;
    const tensors = Array.from({ length: 11 }, (_, index) =>
      device.tensor(dtypes[index % 4], [2, index + 2]).columns(1),
    );
    const live = networkOf(device, { forward() {}, backward() {}, state: () => ({ ...tensors }) });
    const network = live.clone();
    const update = new TargetUpdate(live, { network });
    for (const tensor of tensors) tensor.write(Array.from({ length: tensor.size }, (_, index) => index + 1));
    run(() => update.step());
    for (const [index, tensor] of tensors.entries()) {
      expectSame(network.state()[`layer1.${index}`].readSync(), tensor.readSync());
    }
  });
});

describeDevices('cloning custom layers', (device) => {
  it('lets a file hold different state for a network and its clone', async () => {
    const path = join(temporaryFolder(), 'pair.safetensors');
    const [saved, loaded] = [0, 1].map(() => {
      const net = networkOf(device, runningMax(device));
      return { net, target: net.clone() };
    });
    forward(saved.net, 7);
    forward(saved.target, 4);
    await saveState(path, combineState(saved));
    await loadState(path, combineState(loaded));
    expect([peakOf(loaded.net), peakOf(loaded.target)]).toEqual([7, 4]);
  });

  it('keeps a layer that is used twice as one layer', () => {
    const layer = cloneable(device);
    const live = networkOf(device, layer, layer);
    const network = live.clone();
    expect(network.state()['layer1.peak']).toBe(network.state()['layer2.peak']);
    forward(live, 3);
    new TargetUpdate(live, { network }).step();
    expect(peakOf(network)).toBe(3);
  });

  it('keeps the overrides of a subclass that inherits clone()', () => {
    class Ones {
      forward({ output }) {
        fill(output, 1);
      }
      backward() {}
      clone() {
        return new Ones();
      }
    }
    class Twos extends Ones {
      forward({ output }) {
        fill(output, 2);
      }
    }
    expect(forward(networkOf(device, new Twos()).clone(), 0)).toBe(2);
  });

  it('refuses a clone() that shares state, and a source with other state', () => {
    const shallow = { ...runningMax(device), clone: () => ({ ...shallow }) };
    expect(() => networkOf(device, shallow).clone()).toThrow(/shares "peak" with the original/);
    const stateless = networkOf(device, { forward() {}, backward() {} });
    expect(() => networkOf(device, shallow).copyFrom(stateless)).toThrow(/must have the state.*layer1.peak/);
  });

  it('frees the state with the clone', () => {
    const live = networkOf(device, runningMax(device));
    const clone = live.clone();
    const peak = clone.state()['layer1.peak'];
    clone.dispose();
    expect(() => peak.readSync()).toThrow(/disposed/);
    expect(forward(live, 1)).toBe(1);
  });
});
