import { join } from 'node:path';
import { temporaryFolder } from '@warpline/testing';
import { loadSnapshots } from '../../src/dataset/load.ts';
import { Outcomes } from '../../src/dataset/outcomes.ts';
import { findSpans, rowsIn } from '../../src/dataset/spans.ts';
import { RunError } from '../../src/errors.ts';
import { forecastBaseline } from '../../src/evaluate/fold-passes.ts';
import { SavedModel } from '../../src/evaluate/saved-model.ts';
import { readModelInfo } from '../../src/model/file.ts';
import { Predictor } from '../../src/model/predictor.ts';
import { predictionTable } from '../../src/predict/predictions.ts';
import { Fold } from '../../src/train/fold.ts';
import { trainTrials } from '../../src/train/pool.ts';

/** A request to train one trial into a temporary folder. `metrics` collects its rows. */
export function requestFor(overrides = {}) {
  const metrics = [];
  const name = join(temporaryFolder(), 'trial');
  return {
    fold: 0,
    seed: 1,
    modelPath: `${name}.model`,
    checkpointPath: `${name}.checkpoint`,
    signal: new AbortController().signal,
    metrics,
    onMetrics: async (rows) => void metrics.push(...rows),
    ...overrides,
  };
}

/** Trains some trials all at once, and gives their results in order. */
export async function trainTogether(snapshots, requests, signal) {
  const jobs = requests.map((request, index) => ({
    index,
    config: request.config,
    rows: rowsIn(request.fold.spans),
    start: async () => request,
  }));
  const results = [];
  for await (const [{ index }, result] of trainTrials(snapshots, jobs, signal, jobs.length))
    results[index] = result;
  return results;
}

/** What happened in some spans, on the host and for each book. */
export async function readBookRows(snapshots, spans, fee) {
  using outcomes = new Outcomes(snapshots, spans);
  using fillMoves = outcomes.fillMoves();
  using roundTrips = outcomes.roundTrips(fee);
  return outcomes.times().map((onDevice, book) => {
    const times = BigInt64Array.from({ length: onDevice.length }, (_, row) => onDevice.at(row));
    const read = (all) =>
      all.rows(outcomes.bookEnds[book] - times.length, outcomes.bookEnds[book]).readSync();
    return { times, moves: read(outcomes.moves), fillMoves: read(fillMoves), roundTrips: read(roundTrips) };
  });
}

/** A predictor's forecasts of each span, on the host. */
export async function forecastsOf(predictor, { device, horizons }, spans) {
  using plan = predictor.plan(spans);
  using rises = device.tensor('f32', [rowsIn(spans), horizons.length]);
  predictor.forecast(plan, rises);
  return await Promise.all(
    spans.map((_, at) => rises.rows(rowsIn(spans.slice(0, at)), rowsIn(spans.slice(0, at + 1))).read()),
  );
}

/** A saved model, which can also give its forecasts of a range on the host, in a list with one entry for each span. */
async function loadModel(snapshots, path) {
  const model = await SavedModel.load(snapshots, path);
  const { forecaster, scaling } = model.weights;
  return Object.assign(model, {
    async forecasts(range) {
      using predictor = new Predictor(snapshots, forecaster, scaling, model.info.config.forecaster);
      return await forecastsOf(predictor, snapshots, findSpans(snapshots, range));
    },
    async baselineForecasts(range) {
      using forecast = forecastBaseline(snapshots, findSpans(snapshots, range), model);
      return [await forecast.probabilities.read()];
    },
  });
}

/** Loads a survey, to train and score on it without the command line. */
export async function openDataSet(device, survey, config) {
  const snapshots = await loadSnapshots(device, survey, config);
  return {
    snapshots,
    rows: (range) => readBookRows(snapshots, findSpans(snapshots, range), config.fee),
    loadModel: (path) => loadModel(snapshots, path),
    /** The probabilities and positions of all rows, from one model. */
    async predict(path) {
      const models = [{ path, info: await readModelInfo(path) }];
      const { batches } = await predictionTable(snapshots, models, [], () => {});
      const all = { probabilities: [], positions: [] };
      for await (const { values } of batches) {
        all.probabilities.push(...values[2]);
        all.positions.push(...values[3]);
      }
      return all;
    },
    async train(request) {
      using fold = await Fold.fit(snapshots, request.fold, config);
      const [result] = await trainTogether(snapshots, [{ ...request, fold, config }], request.signal);
      if (result instanceof RunError) throw result;
      return result;
    },
  };
}
