import { pipeline } from 'node:stream/promises';
import type { Survey } from '@warpline/order-book';
import { UsageError } from '../errors.ts';
import { SavedModel } from '../evaluate/saved-model.ts';
import { count, plural } from '../format.ts';
import { readModelInfo } from '../model/file.ts';
import { predictionHeader, predictionLines } from '../report/outputs.ts';
import { holdsRun } from '../store/folder.ts';
import type { SelectionFlags } from './flags.ts';
import { configForFiles, featuresOfModels, loadData, openChosenDevice, surveyData } from './inputs.ts';
import { checkOutput, writeOutput } from './output.ts';
import type { Session } from './session.ts';

interface PredictFlags extends SelectionFlags {
  readonly model: string;
  readonly features?: string;
  readonly output?: string;
  readonly device?: string;
}

const ROWS_PER_WRITE = 16_384;

async function* csv(
  model: SavedModel,
  survey: Survey,
  { progress, signal }: Session,
): AsyncGenerator<string> {
  yield predictionHeader(model.info.config.horizons);
  let written = 0;
  for await (const predictions of model.predict()) {
    for (let from = 0; from < predictions.times.length; from += ROWS_PER_WRITE) {
      signal.throwIfAborted();
      const to = Math.min(from + ROWS_PER_WRITE, predictions.times.length);
      yield predictionLines(predictions, from, to, survey);
      written += to - from;
      progress.update(`Predicted ${count(written)} of ${plural(survey.snapshots, 'snapshot')}`);
    }
  }
}

/** `warpline predict`. */
export async function predict(
  files: readonly string[],
  flags: PredictFlags,
  session: Session,
): Promise<void> {
  if (flags.model === '') throw new UsageError('--model is empty. Give it a model file from a run.');
  if (await holdsRun(flags.model)) {
    throw new UsageError(
      `${flags.model} is a run's folder. Give --model one of its fold-N/seed-N/model.safetensors files.`,
    );
  }
  const info = await readModelInfo(flags.model);
  const config = configForFiles(info.config, files, flags);
  const featureSet = await featuresOfModels([info], flags.features, session);
  await checkOutput(flags.output, [flags.model, ...files]);
  using device = openChosenDevice(config, 'predict');
  const survey = await surveyData(config, featureSet, session);
  await checkOutput(flags.output, survey.paths);
  const snapshots = await loadData(device, survey, featureSet, config, 'predict', session);
  const lines = csv(await SavedModel.load(snapshots, flags.model), survey, session);
  if (flags.output === undefined) await pipeline(lines, process.stdout, { end: false });
  else await writeOutput(flags.output, lines);
  session.progress.say(`Wrote ${plural(survey.snapshots, 'row')} to ${flags.output ?? 'stdout'}`);
}
