import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hashState, readSafetensors, StateFileError } from '@warpline/cuda-core';
import {
  causalFilter,
  dense,
  dropout,
  layerNorm,
  loadPyTorchWeights,
  Network,
  residual,
  savePyTorchWeights,
  sequential,
} from '@warpline/nn';
import { describeDevices, expectClose, temporaryFolder } from '@warpline/testing';
import { expect, it } from 'vitest';

// fixtures/make.py wrote these.
const fixture = (name) => new URL(`fixtures/${name}`, import.meta.url);
const values = JSON.parse(readFileSync(fixture('values.json'), 'utf8'));

const mlp = (outputs = 2) =>
  sequential(
    dense(5, { activation: 'gelu' }),
    dropout(0.5),
    dense(5),
    layerNorm({ activation: 'silu' }),
    dense(outputs),
  );
const forecaster = sequential(
  dense(4, { bias: false, name: 'embed' }),
  residual(causalFilter(3, { name: 'mix' })),
  dense(2),
);
const inAgent = { prefix: 'forecaster.', names: { layer2: 'head.out' } };

describeDevices("PyTorch's weights", (device) => {
  const make = (layers, members?) => new Network(device, layers, { inputs: 3, precision: 'f32', members });

  it.each([
    ['mlp', 'mlp.safetensors', mlp(), {}],
    ['forecaster', 'agent.safetensors', forecaster, inAgent],
  ])("give PyTorch's output for the %s", async (name, file, layers, options) => {
    const net = make(layers, 2);
    await loadPyTorchWeights(fixture(file), net.member(1), options);
    const pass = net.bind(device.from(Float32Array.from(values.inputs), [1, 4, 3]), { training: false });
    pass.forward();
    expectClose(pass.output.rows(1).readSync(), values[name], { absolute: 1e-5 });
  });

  it('are saved as PyTorch saved them', async () => {
    const [net, path] = [make(mlp()), join(temporaryFolder(), 'mlp.safetensors')];
    await loadPyTorchWeights(fixture('mlp.safetensors'), net);
    await savePyTorchWeights(path, net);
    expect(await readSafetensors(path)).toEqual(await readSafetensors(fixture('mlp.safetensors')));
  });

  it.each([
    [
      'mlp.safetensors',
      mlp(3),
      {},
      /"6.weight" is f32\[2, 5\], but the network needs floats of shape \[3, 5\]/,
    ],
    ['mlp.safetensors', dense(5), {}, /no place for "3.bias", "3.weight", .*"6.weight". The options/],
    ['agent.safetensors', mlp(), {}, /lacks "0.bias", .*"4.weight" and 2 more; the network/],
    ['agent.safetensors', forecaster, { names: inAgent.names }, /Try the option prefix: "forecaster."$/],
    ['mlp.safetensors', mlp(), { prefix: 'actor.' }, /Try the option prefix: ""$/],
    [
      'agent.safetensors',
      forecaster,
      { prefix: 'forecaster.' },
      /lacks "forecaster.2.bias", "forecaster.2.weight"; .* no place for "forecaster.head.out.bias"/,
    ],
    ['values.json', mlp(), {}, /not a safetensors file/],
  ])('change nothing if %s does not fit %#', async (file, layers, options, message) => {
    const net = make(layers);
    const before = await hashState(net);
    const loading = loadPyTorchWeights(fixture(file), net, options);
    await expect(loading).rejects.toThrow(StateFileError);
    await expect(loading).rejects.toThrow(message);
    expect(await hashState(net)).toBe(before);
  });

  it('refuse a file that is cut short, members and wrong names', async () => {
    const path = join(temporaryFolder(), 'short.safetensors');
    writeFileSync(path, readFileSync(fixture('mlp.safetensors')).subarray(0, -4));
    await expect(loadPyTorchWeights(path, make(mlp()))).rejects.toThrow(/cut short/);
    await expect(savePyTorchWeights(path, make(mlp(), 2))).rejects.toThrow(/member\(index\)/);
    await expect(savePyTorchWeights(path, make(mlp()), { names: { fc: 'a' } })).rejects.toThrow(
      /unknown key 'fc'/,
    );
    await expect(savePyTorchWeights(path, make(mlp()), { names: { layer0: '3' } })).rejects.toThrow(
      /both have/,
    );
  });
});
