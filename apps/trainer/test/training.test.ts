import { existsSync } from 'node:fs';
import { hashState, openDevice } from '@warpline/cuda-core';
import { describeDevices, expectClose, expectSame } from '@warpline/testing';
import { expect, test } from 'vitest';
import { fitKey, validatorKey } from '../src/config/sharing.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { findSpans, rowsIn } from '../src/dataset/spans.ts';
import { splitFold } from '../src/dataset/splits.ts';
import { RunError, UsageError } from '../src/errors.ts';
import { readModelInfo } from '../src/model/file.ts';
import { account, type Ledger } from '../src/stats/pnl.ts';
import { Agent } from '../src/train/agent.ts';
import { Fold, requireTrainable } from '../src/train/fold.ts';
import { forecasterStep, policyStep, refillReplay } from '../src/train/step.ts';
import { smallSettings, surveyRows, surveySynthetic, untidyRows } from './support/markets.ts';
import { aucsOf } from './support/ranking.ts';
import { openDataSet, requestFor, trainTogether } from './support/trainer.ts';

async function train(dataSet, overrides = {}) {
  const request = requestFor(overrides);
  await dataSet.train(request);
  return { ...request, info: await readModelInfo(request.modelPath) };
}

/** The hash of all state after some steps of each phase. */
async function stateAfterSteps(device, take) {
  using snapshots = await loadSnapshots(device, await surveySynthetic({ rows: 2000 }), smallSettings());
  using fold = await Fold.fit(snapshots, 0, smallSettings());
  using agent = new Agent(snapshots, fold, smallSettings(), 1);
  for (const step of [forecasterStep, policyStep]) {
    refillReplay(agent);
    take(() => step(agent), 20);
  }
  return await hashState(agent);
}

const fromGraph = (device) => (step, times) => device.capture(step).launch(times);

test('no branch of a step depends on another, nor on the number of threads', async () => {
  using forward = openDevice('cpu', { threads: 1 });
  using reverse = openDevice('cpu', { reverseForks: true, threads: 3 });
  expect(await stateAfterSteps(reverse, fromGraph(reverse))).toBe(
    await stateAfterSteps(forward, fromGraph(forward)),
  );
});

describeDevices('training', (device) => {
  const open = async (found, overrides = {}) => openDataSet(device, await found, smallSettings(overrides));

  test('launches of the graph equal direct calls', async () => {
    const directly = (step, times) => Array.from({ length: times }, step);
    expect(await stateAfterSteps(device, fromGraph(device))).toBe(await stateAfterSteps(device, directly));
  });

  test('one seed gives one model, whatever was trained before it', async () => {
    const dataSet = await open(surveySynthetic(), { folds: 2 });
    const first = await train(dataSet, { fold: 1 });
    const otherSeed = await train(dataSet, { fold: 1, seed: 2 });
    await train(dataSet, { fold: 0 });
    const again = await train(dataSet, { fold: 1 });
    expect(again.info).toEqual(first.info);
    expect(again.metrics).toEqual(first.metrics);
    expect(otherSeed.info.weightsSha256).not.toBe(first.info.weightsSha256);
  });

  test('trials side by side get the bits that they get alone, even if they are stopped or one diverges', async () => {
    const { snapshots } = await open(surveySynthetic());
    const configs = [
      {},
      { validation: { every: 35 }, steps: 90 },
      { forecaster: { width: 24 }, steps: 15 },
    ].map((each) => smallSettings(each));
    using fold = await Fold.fit(snapshots, 0, configs[0]);
    using wider = await Fold.fit(snapshots, 0, configs[2]);
    const requestsFor = (list) =>
      list.map((config, seed) => ({ ...requestFor({ seed }), config, fold: seed === 2 ? wider : fold }));
    const resultsOf = (requests) =>
      Promise.all(
        requests.map(async ({ metrics, modelPath }) => ({
          // A trial that starts afresh gives its rows again.
          metrics: [...new Map(metrics.map((row) => [row.step, row])).values()],
          info: await readModelInfo(modelPath),
        })),
      );
    const { signal } = new AbortController();
    const [alone, together, stopped] = [0, 1, 2].map(() => requestsFor(configs));
    for (const request of alone) await trainTogether(snapshots, [request], signal);
    const expected = await resultsOf(alone);

    await trainTogether(snapshots, together, signal);
    expect(await resultsOf(together)).toEqual(expected);

    const unfinished = () => stopped.filter(({ modelPath }) => !existsSync(modelPath));
    while (unfinished().length > 0)
      await trainTogether(snapshots, unfinished(), AbortSignal.abort('stop')).catch((reason) =>
        expect(reason).toBe('stop'),
      );
    expect(await resultsOf(stopped)).toEqual(expected);

    // These are too many for one graph, and the groups merge as their trials end.
    const mixed = [
      configs[0],
      smallSettings({ policy: { learningRate: 1e30 } }),
      ...[12, 30, 5, 50, 8, 3, 4, 6, 7, 9].map((steps) => smallSettings({ steps })),
    ].map((config) => ({ ...requestFor({ seed: 0 }), config, fold }));
    const results = await trainTogether(snapshots, mixed, signal);
    expect(results.map((result) => result instanceof RunError)).toEqual(mixed.map((_, at) => at === 1));
    expect(await resultsOf([mixed[0]])).toEqual([expected[0]]);
  });

  test('settings that share a fit and a validator get the models that they get alone', async () => {
    const dataSet = await open(surveySynthetic({ rows: 2000 }));
    const configs = [
      {},
      { forecaster: { learningRate: 0.002 }, policy: { gamma: 0.5 }, loss: { side: 0.5 } },
      { forecaster: { width: 40, hidden: 24 }, policy: { hidden: 8 } },
    ].map((each) => smallSettings({ ...each, steps: 20 }));
    expect([fitKey, validatorKey].map((keyOf) => new Set(configs.map(keyOf)).size)).toEqual([1, 2]);
    expect(fitKey(smallSettings({ forecaster: { dropout: 0 }, steps: 20 }))).not.toBe(fitKey(configs[0]));

    const { snapshots } = dataSet;
    using shared = await Fold.fit(snapshots, 0, configs[0]);
    const together = configs.map((config) => requestFor({ config, fold: shared }));
    await trainTogether(snapshots, together, together[0].signal);
    for (const { config, metrics, modelPath, signal } of together.slice(1)) {
      using fold = await Fold.fit(snapshots, 0, config);
      const alone = requestFor({ config, fold });
      await trainTogether(snapshots, [alone], signal);
      expect(metrics).toEqual(alone.metrics);
      expect(await readModelInfo(modelPath)).toEqual(await readModelInfo(alone.modelPath));
    }
  });

  test('test rows change no weight, and training rows do', async () => {
    const rows = untidyRows({ seed: 1, rows: 3000 });
    const { test: tested, train: trained } = splitFold(await surveyRows(rows), smallSettings(), 0);
    const others = untidyRows({ seed: 2, rows: 3000 });
    // The times, and which rows are dropped, stay as they are. So do the cuts.
    const hashWith = async (isReplaced) => {
      const replaced = rows.map((row, index) =>
        isReplaced(row.time) && row.asks.length > 0 && others[index].asks.length > 0
          ? { ...others[index], time: row.time }
          : row,
      );
      const { info } = await train(await open(surveyRows(replaced), { latency: 200 }));
      return info.weightsSha256;
    };
    const original = await hashWith(() => false);
    expect(await hashWith((time) => time >= tested.from)).toEqual(original);
    expect(await hashWith((time) => time < trained.to && time > trained.to - 10n ** 9n)).not.toEqual(
      original,
    );
  });

  test('a run that is stopped at every row of metrics ends as an unbroken one does', async () => {
    const dataSet = await open(surveySynthetic(), {
      forecaster: { boostStrength: 1 },
      policy: { validateEvery: 30 },
    });
    const unbroken = await train(dataSet);
    const request = requestFor();
    let stops = 0;
    while (!existsSync(request.modelPath)) {
      await dataSet.train({ ...request, signal: AbortSignal.abort('stop') }).catch((reason) => {
        expect(reason).toBe('stop');
        stops++;
      });
    }
    expect(stops).toBe(unbroken.metrics.length);
    expect(request.metrics).toEqual(unbroken.metrics);
    expect(await readModelInfo(request.modelPath)).toEqual(unbroken.info);
  });

  test('the weights that are kept are those that scored best on validation', async () => {
    const dataSet = await open(surveySynthetic(), {
      steps: 4000,
      validation: { patience: 20 },
      policy: { minSteps: 40 },
    });
    const { metrics, info, modelPath } = await train(dataSet);
    const scored = metrics.filter((row) => row.validationAuc);
    const total = ({ validationAuc }) => validationAuc[0] + validationAuc[1];
    const best = scored.reduce((leader, row) => (total(row) > total(leader) ? row : leader));
    expect(info.chosenSteps.forecaster).toBe(best.step);
    expect(scored.at(-1).step).toBe(best.step + Math.max(20, best.step));

    const model = await dataSet.loadModel(modelPath);
    const [[probabilities], [{ moves }]] = [
      await model.forecasts(info.split.validation),
      await dataSet.rows(info.split.validation),
    ];
    expect(await aucsOf(device, [{ probabilities, moves }], 2)).toEqual(best.validationAuc);
  });

  test('the wait for a better score is limited to some passes over the training rows', async () => {
    const settings = { steps: 4000, validation: { every: 10, patience: 5, patienceEpochs: 2 } };
    const dataSet = await open(surveySynthetic(), { ...settings, policy: { minSteps: 1 } });
    const { metrics, info } = await train(dataSet);
    const wait = Math.ceil((2 * rowsIn(findSpans(dataSet.snapshots, info.split.train))) / (32 * 8));
    expect(info.chosenSteps.forecaster).toBeGreaterThan(wait);
    expect(metrics.findLast((row) => row.validationAuc).step).toBe(info.chosenSteps.forecaster + wait);
  });

  test('the planted signal is found, by the forecaster and by the baseline, and traded at a profit', async () => {
    const dataSet = await open(surveySynthetic({ rows: 40_000 }), {
      steps: 300,
      baseline: { steps: 200 },
      replay: { capacity: 8192 },
    });
    const { info, modelPath } = await train(dataSet);
    const model = await dataSet.loadModel(modelPath);
    const [{ moves }] = await dataSet.rows(info.split.test);
    for (const [probabilities] of [
      await model.forecasts(info.split.test),
      await model.baselineForecasts(info.split.test),
    ]) {
      expect(Math.min(...(await aucsOf(device, [{ probabilities, moves }], 2)))).toBeGreaterThan(0.65);
    }
    let ledger: Ledger | undefined;
    for await (const [decisions] of model.backtest(info.split.test))
      ledger = account(decisions, info.config, ledger);
    expect(ledger.totals.net).toBeGreaterThan(0);
  });

  test('predictions are the scores of the same rows, and NaN during warm-up', async () => {
    const found = await surveySynthetic();
    const dataSet = await open(found);
    const { info, modelPath } = await train(dataSet);
    const model = await dataSet.loadModel(modelPath);
    const { probabilities: predicted } = await dataSet.predict(modelPath);
    expect(predicted).toHaveLength(2 * found.snapshots);
    expect(predicted.findIndex((probability) => probability > 0)).toBe(2 * 50);
    const [scores] = await model.forecasts(info.split.test);
    expectSame(predicted.slice(-scores.length), scores);
  });

  test.each(['forecaster', 'policy'])(
    'a %s that diverges stops the run and leaves a sound model',
    async (part) => {
      const dataSet = await open(surveySynthetic(), { [part]: { learningRate: 1e30 } });
      const request = requestFor();
      const training = dataSet.train(request);
      await expect(training).rejects.toThrow(RunError);
      await expect(training).rejects.toThrow(/diverged by step 10: .*\n.*last good model/);
      const model = await dataSet.loadModel(request.modelPath);
      const [scores] = await model.forecasts(model.info.split.test);
      expectClose(scores, new Float32Array(scores.length).fill(0.5), { absolute: 0.5 });
      expect(model.info.flat).toBe(true);
    },
  );

  test('too few rows are refused, with the number needed', async () => {
    const refusal = async (rows) => {
      const found = await surveySynthetic({ rows });
      requireTrainable((await open(found)).snapshots, splitFold(found, smallSettings(), 0), smallSettings());
    };
    await expect(refusal(100)).rejects.toThrow(UsageError);
    await expect(refusal(100)).rejects.toThrow(/too short.*training has 10 .* needs 28/);
    await expect(refusal(200)).rejects.toThrow(/too short.*validation has 20 .* needs 21/);
    await refusal(210);
  });
});
