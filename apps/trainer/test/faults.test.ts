// A device fault is thrown at whichever read comes next, which is seldom that of the work that raised it.
import { DeviceFault, openDevice } from '@warpline/cuda-core';
import { gather } from '@warpline/kernel';
import { describeDevices, temporaryFolder } from '@warpline/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { finishFolds } from '../src/cli/train-fold.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { RunError } from '../src/errors.ts';
import { readModelInfo } from '../src/model/file.ts';
import { RunFolder } from '../src/store/folder.ts';
import { Fold } from '../src/train/fold.ts';
import { smallSettings, surveySynthetic } from './support/markets.ts';
import { requestFor, trainTogether } from './support/trainer.ts';

// Folds then share a pool on a CPU, as they do on a GPU.
vi.mock('../src/train/pool.ts', async (original) => ({ ...(await original()), maxTrialsAtOnce: () => 40 }));

const { signal } = new AbortController();

function raiseFault(device) {
  using values = device.tensor('f32', [1]);
  using outside = device.from(Int32Array.of(1));
  using target = device.tensor('f32', [1]);
  gather({ values }, outside, { values: target });
}

describeDevices('a fault while trials run ahead', (device) => {
  test.each([
    ['passes, changes no model', 1, [false, false]],
    ['comes back with one trial, ends that trial alone', Number.POSITIVE_INFINITY, [false, true]],
  ])('if it %s', async (_, times, diverged) => {
    const config = smallSettings();
    using snapshots = await loadSnapshots(device, await surveySynthetic({ rows: 2000 }), config);
    using fold = await Fold.fit(snapshots, 0, config);
    const [clean, faulted] = [0, 1].map(() => [1, 2].map((seed) => requestFor({ seed, config, fold })));
    let raised = 0;
    faulted[1].onMetrics = async ([{ step }]) => {
      if (step === 10 && raised++ < times) raiseFault(device);
    };
    await trainTogether(snapshots, clean, signal);
    const results = await trainTogether(snapshots, faulted, signal);
    expect(raised, 'the trial started afresh').toBe(2);
    expect(results.map((result) => result instanceof RunError)).toEqual(diverged);
    for (const [at, { modelPath }] of faulted.entries()) {
      if (!diverged[at])
        expect(await readModelInfo(modelPath)).toEqual(await readModelInfo(clean[at].modelPath));
    }
  });
});

/** Trains two folds, with a fault as the first to end, which is fold 1, is scored. */
async function faultWhileScoring() {
  using device = openDevice('cpu');
  const config = smallSettings({ folds: 2, steps: 10 });
  const snapshots = await loadSnapshots(device, await surveySynthetic(), config);
  const folder = new RunFolder(temporaryFolder());
  const say = (text) => text === 'Fold 1: scoring its test rows' && raiseFault(device);
  const run = { folder, config, snapshots, signal, progress: { say, update() {} } };
  const error = await finishFolds(run, [0, 1]).catch((thrown) => thrown);
  const results = await Promise.all([0, 1].map((fold) => folder.storedResult(fold)));
  return { error, finished: results.map(Boolean) };
}

test('a fault while a fold is scored leaves it unfinished, and is thrown once the others have ended', async () => {
  expect(await faultWhileScoring()).toEqual({ error: expect.any(DeviceFault), finished: [true, false] });
});

test("that fault gives way to the message about another fold's divergence", async () => {
  const { fit } = Fold;
  const spy = vi.spyOn(Fold, 'fit').mockImplementation(async (...args) => {
    const fold = await fit(...args);
    const { index, positiveWeights } = fold;
    if (index === 0) positiveWeights.write(new Float32Array(positiveWeights.size).fill(3e38));
    return fold;
  });
  onTestFinished(() => spy.mockRestore());
  const { error, finished } = await faultWhileScoring();
  expect(error).toBeInstanceOf(RunError);
  expect(error.message).toMatch(/diverged/);
  expect(finished).toEqual([false, false]);
});
