import { describeDevices, expectClose } from '@warpline/testing';
import { test } from 'vitest';
import { Agent } from '../src/train/agent.ts';
import { Fold } from '../src/train/fold.ts';
import { forecasterStep, refillReplay } from '../src/train/step.ts';
import { loadRows, smallSettings, untidyRows } from './support/markets.ts';

const [BATCH, WINDOW, HEADS] = [6, 8, 36];
const config = smallSettings({
  forecaster: { batch: BATCH },
  labels: { sideHorizons: [1, 4] },
  loss: {
    side: 0.6,
    direction: 1.5,
    profitable: 0.3,
    size: 0.7,
    returnBin: 0.4,
    smoothness: 2,
    volatile: 3,
    ranging: 0.5,
  },
});

const upTo = (count) => Array.from({ length: count }, (_, index) => index);
const mean = (values) => values.reduce((total, value) => total + value) / values.length;
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const surprise = (logit, label, positive = 1) =>
  label ? -positive * Math.log(sigmoid(logit)) : -Math.log(sigmoid(-logit));
const huber = (error) => (Math.abs(error) < 1 ? error ** 2 / 2 : Math.abs(error) - 0.5);

/** Each part of the forecaster's loss, in float64, from its heads' outputs and a batch. */
function referenceLosses(heads, { labels, weights, bins, positiveWeights, direction, size }) {
  const rows = upTo(BATCH * WINDOW);
  const overColumns = (columns, lossOf) =>
    mean(
      rows.flatMap((row) =>
        columns
          .filter((column) => !Number.isNaN(labels[10 * row + column]))
          .map(
            (column) =>
              weights[row] * lossOf(heads[HEADS * row + column], labels[10 * row + column], row, column),
          ),
      ),
    );
  const positive = (row, column) => positiveWeights[4 * Math.floor(row / WINDOW) + column - 2];
  const jump = (row, column) =>
    sigmoid(heads[HEADS * row + column]) - sigmoid(heads[HEADS * (row - 1) + column]);
  const roughness = (column) =>
    mean(rows.filter((row) => row % WINDOW > 0).map((row) => jump(row, column) ** 2));
  const binLoss = (window, horizon) => {
    const row = (window + 1) * WINDOW - 1;
    const logits = upTo(11).map((bin) => heads[HEADS * row + 10 + 11 * horizon + bin]);
    return weights[row] * (Math.log(11 * mean(logits.map(Math.exp))) - logits[bins[2 * window + horizon]]);
  };
  const sideLoss = (targets, first, lossOf) =>
    mean(
      upTo(targets.length)
        .filter((at) => !Number.isNaN(targets[at]))
        .map((at) => weights[at >> 1] * lossOf(heads[HEADS * (at >> 1) + first + (at % 2)], targets[at])),
    );
  return {
    side:
      0.6 *
      (sideLoss(direction, 32, surprise) +
        sideLoss(size, 34, (predicted, label) => huber(predicted - label))),
    direction: 1.5 * overColumns([0, 1], (logit, label) => surprise(logit, label)),
    profitable:
      0.3 * overColumns([2, 3, 4, 5], (logit, label, ...at) => surprise(logit, label, positive(...at))),
    size: 0.7 * overColumns([6, 7, 8, 9], (predicted, label) => huber(predicted - label)),
    returnBin: 0.4 * mean(upTo(BATCH).flatMap((window) => [binLoss(window, 0), binLoss(window, 1)])),
    smoothness: 2 * roughness(0) + 8 * roughness(1),
  };
}

describeDevices("the forecaster's objective", (device) => {
  test('has the losses of the reference, and the gradient of their sum', async () => {
    using snapshots = await loadRows(device, untidyRows({ seed: 1, rows: 1500 }), config);
    using fold = await Fold.fit(snapshots, 0, config);
    using agent = new Agent(snapshots, fold, config, 1);
    refillReplay(agent);
    device.capture(() => forecasterStep(agent)).launch(10);
    const reading = (await agent.metrics.read())(1);

    const batch = {};
    for (const name of ['labels', 'weights', 'bins', 'positiveWeights'])
      batch[name] = await agent.windows[name].read();
    for (const name of ['direction', 'size']) batch[name] = await agent.windows.side[name].read();
    const { output, outputGrad } = agent.forecaster.current;
    const heads = Float64Array.from(await output.read());
    const expected = referenceLosses(heads, batch);
    expectClose(
      Object.keys(expected).map((name) => reading[name]),
      Object.values(expected),
      { relative: 1e-4 },
    );

    const totalWith = (at, change) =>
      6 * mean(Object.values(referenceLosses(heads.with(at, heads[at] + change), batch)));
    const lastWindow = upTo(WINDOW * HEADS).map((at) => (BATCH - 1) * WINDOW * HEADS + at);
    expectClose(
      await outputGrad.rows(BATCH - 1).read(),
      lastWindow.map((at) => (totalWith(at, 1e-5) - totalWith(at, -1e-5)) / 2e-5),
      { relative: 1e-3 },
    );
  });
});
