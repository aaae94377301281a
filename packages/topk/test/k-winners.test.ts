import { join } from 'node:path';
import {
  ArgumentError,
  type Device,
  DisposedError,
  hashState,
  loadState,
  openDevice,
  saveState,
} from '@warpline/cuda-core';
import {
  describeDevices,
  describeRuns,
  expectClose,
  expectSame,
  seeded,
  temporaryFolder,
} from '@warpline/testing';
import { KWinners } from '@warpline/topk';
import { expect, test } from 'vitest';
import { inputs, ranked } from './reference.ts';

/** K-winners in float64. */
function reference(units: number, k: number, strength: number, period: number) {
  const duty = new Array(units).fill(k / units);
  let calls = 0;
  function train(data: Float32Array) {
    const rows = data.length / units;
    const won = new Uint8Array(data.length);
    const winRates = new Array(units).fill(0);
    for (let row = 0; row < rows; row++) {
      const boosted = duty.map(
        (cycle, unit) => data[row * units + unit] * Math.exp(strength * (k / units - cycle)),
      );
      for (const unit of ranked(boosted).slice(0, k)) {
        won[row * units + unit] = 1;
        winRates[unit] += 1 / rows;
      }
    }
    calls++;
    for (let unit = 0; unit < units; unit++)
      duty[unit] += (winRates[unit] - duty[unit]) / Math.min(period, calls);
    return won;
  }
  return { duty, train };
}

function passOn(device: Device, data: ArrayLike<number>, units: number, margin = 0) {
  const view = () => device.tensor('f32', [data.length / units, units + margin]).columns(margin);
  const pass = { input: view(), output: view(), outputGrad: view(), inputGrad: view(), training: true };
  pass.input.write(Float32Array.from(data));
  return pass;
}

describeRuns('KWinners', (device, run) => {
  test('keeps the winners, and passes gradient through them alone, even at zero', () => {
    const layer = new KWinners(device, { units: 4, k: 2 });
    const pass = passOn(device, [1, 3, 2, 0, 0, 0, 0, 5], 4);
    pass.outputGrad.write([NaN, 2, 3, 4, 5, 6, 7, 8]);
    run(() => {
      layer.forward(pass);
      layer.backward(pass);
    });
    expect([...pass.output.readSync()]).toEqual([0, 3, 2, 0, -0, 0, 0, 5]);
    expect([...pass.inputGrad.readSync()]).toEqual([0, 2, 3, 0, 5, 0, 0, 8]);
    expect([...layer.duty.readSync()]).toEqual([0.5, 0.5, 0.5, 0.5]);
    run(() => layer.backward({ ...pass, inputGrad: pass.outputGrad }));
    expect([...pass.outputGrad.readSync()]).toEqual([0, 2, 3, 0, 5, 0, 0, 8]);
  });

  test('boosts a unit that has lost, and outputs its own score', () => {
    const layer = new KWinners(device, { units: 2, k: 1, boostStrength: 1 });
    const pass = passOn(device, [2, 1], 2);
    run(() => layer.forward(pass));
    expect([...pass.output.readSync()]).toEqual([2, 0]);
    expectClose(layer.boosts.readSync(), [Math.exp(-0.5), Math.exp(0.5)]);
    run(() => layer.forward({ ...pass, training: false }), 3);
    expect([...pass.output.readSync()]).toEqual([0, 1]);
    expect([...layer.duty.readSync()]).toEqual([1, 0]);
    pass.input.write([-2, -1]);
    run(() => layer.forward(pass));
    expect([...pass.output.readSync()]).toEqual([0, -1]);
  });

  test.each([
    { rows: 300, units: 128, k: 32, strength: 0, margin: 0 },
    { rows: 33, units: 128, k: 70, strength: 2, margin: 4 },
    { rows: 270, units: 7, k: 2, strength: 1, margin: 1 },
    { rows: 3, units: 2050, k: 41, strength: 10, margin: 0 },
    { rows: 1, units: 28_700, k: 300, strength: 3, margin: 0 },
    { rows: 2, units: 5, k: 0, strength: 1, margin: 0 },
  ])('follows the reference: $rows rows, $k of $units', ({ rows, units, k, strength, margin }) => {
    const random = seeded(units);
    const layer = new KWinners(device, { units, k, boostStrength: strength, period: 2 });
    const model = reference(units, k, strength, 2);
    const data = inputs['half zeros'](random, rows * units);
    const gradient = random.floats(data.length);
    const pass = passOn(device, data, units, margin);
    pass.outputGrad.write(gradient);
    run(() => layer.forward(pass), 3);
    run(() => layer.backward(pass));
    const [, , won] = [1, 2, 3].map(() => model.train(data));
    expectSame(
      pass.output.readSync(),
      data.map((score, index) => score * won[index]),
    );
    expectSame(
      pass.inputGrad.readSync(),
      gradient.map((value, index) => value * won[index]),
    );
    expectClose(layer.duty.readSync(), model.duty);
  });

  test('leaves the duty cycles alone when told to, or given no rows', () => {
    const [untracked, idle] = [false, true].map(
      (trackDuty) => new KWinners(device, { units: 2, k: 1, trackDuty }),
    );
    const [pass, empty] = [passOn(device, [2, 1], 2), passOn(device, [], 2)];
    run(() => {
      untracked.forward(pass);
      idle.forward(empty);
    });
    expect([...pass.output.readSync()]).toEqual([2, 0]);
    for (const layer of [untracked, idle]) expect([...layer.duty.readSync()]).toEqual([0.5, 0.5]);
  });
});

describeDevices('KWinners', (device) => {
  const options = { units: 50, k: 5, boostStrength: 80, period: 4 };

  function train(layer: KWinners, steps: number[]) {
    for (const step of steps) layer.forward(passOn(layer.device, seeded(step).floats(350, 0, 1), 50));
  }

  test('goes on from a file, bit for bit as the CPU does without a stop', async () => {
    using cpu = openDevice('cpu');
    const [unbroken, saved, loaded] = [cpu, device, device].map((on) => new KWinners(on, options));
    const path = join(temporaryFolder(), 'winners.safetensors');
    train(unbroken, [1, 2, 3, 4, 5, 6]);
    train(saved, [1, 2]);
    await saveState(path, saved);
    await loadState(path, loaded);
    train(loaded, [3, 4, 5, 6]);
    expect(await hashState(loaded)).toBe(await hashState(unbroken));
    const exact = Array.from(loaded.duty.readSync(), (duty) => Math.exp(80 * (0.1 - duty)));
    expectClose(loaded.boosts.readSync(), exact, { absolute: 0 });
    await expect(loadState(path, new KWinners(device, { ...options, k: 6 }))).rejects.toThrow(/Cannot load/);
  });

  test('has clones that start equal and then train separately', async () => {
    const layer = new KWinners(device, options);
    train(layer, [1, 2]);
    const [clone, atCloning] = [layer.clone(), await hashState(layer)];
    train(layer, [3]);
    expect(await hashState(clone)).toBe(atCloning);
    train(clone, [3]);
    expect(await hashState(clone)).toBe(await hashState(layer));
  });

  test('has the gradient that central differences give', () => {
    const random = seeded(3);
    const [data, weights] = [random.floats(24, 0, 1), random.floats(24)];
    const lossAt = (nudged: number, step: number) => {
      const scores = Array.from(data, (score, index) => score + (index === nudged ? step : 0));
      return ranked(scores)
        .slice(0, 6)
        .reduce((loss, unit) => loss + scores[unit] * weights[unit], 0);
    };
    const layer = new KWinners(device, { units: 24, k: 6 });
    const pass = passOn(device, data, 24);
    pass.outputGrad.write(weights);
    layer.forward(pass);
    layer.backward(pass);
    const differences = Array.from(data, (_, unit) => (lossAt(unit, 1e-6) - lossAt(unit, -1e-6)) / 2e-6);
    expectClose(pass.inputGrad.readSync(), differences);
  });

  test('refuses bad arguments by name', () => {
    const layer = new KWinners(device, { units: 2, k: 1 });
    const [pass, wide] = [passOn(device, [1, 2], 2), passOn(device, [1, 2, 3], 3)];
    const refusals: [() => unknown, RegExp][] = [
      [() => new KWinners(device, { units: 2, k: 3 }), /k must be .* at most 2/],
      [() => new KWinners(device, { units: 0, k: 0 }), /units must be/],
      [() => new KWinners(device, { ...options, boostStrength: NaN }), /boostStrength must be/],
      [() => new KWinners(device, { ...options, period: 0 }), /period must be/],
      [() => new KWinners(device, { ...options, trackDuty: false }), /trackDuty must be true/],
      [() => layer.forward(undefined as never), /must be an object/],
      [() => layer.forward(wide), /input must be of shape \[..., 2\]/],
      [() => layer.forward({ ...pass, output: wide.output }), /output must be of shape \[1, 2\]/],
      [() => layer.forward({ ...pass, output: pass.input }), /must not share memory/],
      [() => layer.backward({ ...pass, inputGrad: wide.input }), /inputGrad must be of shape/],
    ];
    for (const [call, message] of refusals) {
      expect(call).toThrow(ArgumentError);
      expect(call).toThrow(message);
    }
    layer.dispose();
    expect(() => layer.forward({ ...pass, training: false })).toThrow(DisposedError);
  });
});
