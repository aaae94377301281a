import { readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { compareFingerprint } from '@warpline/order-book';
import { differences } from '../config/compare.ts';
import { UsageError } from '../errors.ts';
import { evaluateModels, type ModelFile } from '../evaluate/evaluation.ts';
import { type ModelInfo, readModelInfo } from '../model/file.ts';
import { evaluationCsv, evaluationJson } from '../report/outputs.ts';
import { describeEvaluation } from '../report/terminal/evaluation.ts';
import { print } from '../report/terminal/text.ts';
import { unlessMissing } from '../store/files.ts';
import { CHECKPOINT_FILE } from '../store/folder.ts';
import type { CostFlags, SelectionFlags } from './flags.ts';
import {
  configForFiles,
  deviceName,
  featuresOfModels,
  loadData,
  openChosenDevice,
  requireSavedFiles,
  surveyData,
} from './inputs.ts';
import { checkOutput, writeOutput } from './output.ts';
import type { Session } from './session.ts';

interface EvaluateFlags extends SelectionFlags, CostFlags {
  readonly modelsDir: string;
  readonly features?: string;
  readonly output?: string;
  readonly device?: string;
}

/** A resumed run can hold models of two formats, whose fingerprints of the same data differ. */
function isSameRun(a: ModelInfo, b: ModelInfo): boolean {
  return (
    (a.format !== b.format || a.fingerprint === b.fingerprint) && differences(a.config, b.config).length === 0
  );
}

/** The models in a folder and below it, by fold and seed. They must come from one run. */
async function findModels(folder: string): Promise<ModelFile[]> {
  const isFolder = (await unlessMissing(stat(folder), undefined))?.isDirectory();
  const names = isFolder ? await readdir(folder, { recursive: true }) : [];
  const models: ModelFile[] = [];
  for (const name of names.filter(
    (each) => each.endsWith('.safetensors') && basename(each) !== CHECKPOINT_FILE,
  )) {
    const path = join(folder, name);
    models.push({ path, info: await readModelInfo(path) });
  }
  if (models.length === 0) {
    const cause = isFolder ? 'holds no model' : 'is not a folder';
    throw new UsageError(
      `${folder} ${cause}. Give --models-dir the folder that "warpline train --out" wrote.`,
    );
  }
  const [first] = models.sort((a, b) => a.info.fold - b.info.fold || a.info.seed - b.info.seed);
  const other = models.find(({ info }) => !isSameRun(first.info, info));
  if (other !== undefined) {
    throw new UsageError(
      `${first.path} and ${other.path} are from different runs. Give --models-dir one run.`,
    );
  }
  return models;
}

/** `warpline evaluate`. */
export async function evaluate(
  files: readonly string[],
  flags: EvaluateFlags,
  session: Session,
): Promise<void> {
  const ownTestRows = files.length === 0;
  if (ownTestRows && (flags.symbol ?? flags.from ?? flags.to) !== undefined) {
    throw new UsageError('--symbol, --from and --to select rows from files. Name the files too.');
  }
  const models = await findModels(flags.modelsDir);
  const config = configForFiles(models[0].info.config, files, flags);
  const featureSet = await featuresOfModels(
    models.map(({ info }) => info),
    flags.features,
    session,
  );
  await checkOutput(flags.output, config.data.files);
  if (ownTestRows) requireSavedFiles(config);

  using device = openChosenDevice(config, 'predict');
  const survey = await surveyData(config, featureSet, session);
  await checkOutput(flags.output, survey.paths);
  if (
    ownTestRows &&
    models.some(({ info }) => compareFingerprint(survey, info.fingerprint) === 'different')
  ) {
    throw new UsageError(
      `The rows of ${config.data.files.join(', ')} have changed since training. Name the files to score them as they are.`,
    );
  }
  const snapshots = await loadData(device, survey, featureSet, config, 'predict', session);
  const request = { models, ownTestRows, synthetic: config.data.synthetic, signal: session.signal };
  const evaluation = { device: deviceName(device), ...(await evaluateModels(snapshots, config, request)) };
  if (flags.output !== undefined) {
    const format = /\.csv(\.gz)?$/i.test(flags.output) ? evaluationCsv : evaluationJson;
    await writeOutput(flags.output, format(evaluation));
  }
  print(...describeEvaluation(evaluation));
}
