// These files were written by the first version of each format. They must always load.
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describeDevices, expectClose, temporaryFolder } from '@warpline/testing';
import { expect, test } from 'vitest';
import { readModelInfo } from '../src/model/file.ts';
import { surveyRows, untidyRows } from './support/markets.ts';
import { openDataSet } from './support/trainer.ts';

const stored = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
const MODEL = stored('model-1.safetensors');
const expected = JSON.parse(readFileSync(stored('expected.json'), 'utf8'));

describeDevices('stored files', (device) => {
  async function open() {
    const { config } = await readModelInfo(MODEL);
    return openDataSet(device, await surveyRows(untidyRows({ seed: 1, rows: 600 })), config);
  }

  async function firstScores(dataSet, path) {
    const model = await dataSet.loadModel(path);
    const [scores] = await model.forecasts(model.info.split.test);
    return scores.subarray(0, expected.scores.length);
  }

  test('a model gives the forecasts that it gave when it was saved', async () => {
    expect(await readModelInfo(MODEL)).toMatchObject({
      weightsSha256: expected.weightsSha256,
      fold: 0,
      seed: 1,
    });
    expectClose(await firstScores(await open(), MODEL), expected.scores, { absolute: 2e-3 });
  });

  test('a checkpoint goes on from its step, to that model', async () => {
    const folder = temporaryFolder();
    const [modelPath, checkpointPath] = [join(folder, 'model'), join(folder, 'checkpoint')];
    copyFileSync(stored('checkpoint-1.safetensors'), checkpointPath);
    const dataSet = await open();
    const steps = [];
    const onMetrics = async ([row]) => void steps.push(row.step);
    await dataSet.train({
      fold: 0,
      seed: 1,
      modelPath,
      checkpointPath,
      signal: new AbortController().signal,
      onMetrics,
    });
    expect(steps).toEqual([20, 40]);
    expectClose(await firstScores(dataSet, modelPath), expected.scores, { absolute: 5e-3 });
  });
});
