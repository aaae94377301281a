import { UsageError } from '../errors.ts';
import { byFold, type ModelFile } from '../evaluate/evaluation.ts';
import { count, list, plural } from '../format.ts';
import type { Extra } from '../predict/extra-names.ts';
import { predictionTable } from '../predict/predictions.ts';
import { findJudgedModels } from '../store/models.ts';
import { DataInput } from './data-input.ts';
import type { SelectionFlags } from './flags.ts';
import { configForFiles, featuresFor } from './inputs.ts';
import { checkOutput, tableFormatOf, writeTable } from './output.ts';
import type { Session } from './session.ts';

interface PredictFlags extends SelectionFlags {
  readonly model: string;
  readonly with?: Extra[];
  readonly features?: string;
  readonly output?: string;
  readonly device?: string;
}

function describeModels(models: readonly ModelFile[]): string {
  const folds = byFold(models).map(([{ info }]) => info.fold);
  return `Forecasting with ${plural(models.length, 'model')}, from ${folds.length > 1 ? 'folds' : 'fold'} ${list(folds)}`;
}

/** `warpline predict`. */
export async function predict(
  files: readonly string[],
  flags: PredictFlags,
  session: Session,
): Promise<void> {
  const { progress, signal } = session;
  if (flags.model === '') throw new UsageError("--model is empty. Give it a run's folder, or a model file.");
  const models = await findJudgedModels(flags.model);
  const config = configForFiles(models[0].info.config, files, flags);
  const featureSet = await featuresFor(models, flags.features, session);
  await checkOutput(flags.output, [...models.map(({ path }) => path), ...files]);
  tableFormatOf(flags.output);
  using input = new DataInput(config, featureSet, 'predict', session);
  const survey = await input.survey();
  await checkOutput(flags.output, survey.paths);
  const snapshots = await input.load();
  if (models[0].path !== flags.model) progress.say(describeModels(models));
  const table = await predictionTable(snapshots, models, flags.with ?? [], (done) => {
    signal.throwIfAborted();
    progress.update(`Predicted ${count(done)} of ${plural(survey.snapshots, 'snapshot')}`);
  });
  await writeTable(flags.output, table);
  progress.say(`Wrote ${plural(survey.snapshots, 'row')} to ${flags.output ?? 'stdout'}`);
}
