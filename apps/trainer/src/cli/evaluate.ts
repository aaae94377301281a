import { readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { differences } from '../config/compare.ts';
import { UsageError } from '../errors.ts';
import { type Evaluation, evaluateModels, type ModelFile } from '../evaluate/evaluation.ts';
import { readModelInfo } from '../model/file.ts';
import { describeEvaluation } from '../report/terminal/evaluation.ts';
import { print } from '../report/terminal/text.ts';
import { unlessMissing } from '../store/files.ts';
import { CHECKPOINT_FILE } from '../store/folder.ts';
import type { SelectionFlags } from './flags.ts';
import {
  configForFiles,
  deviceName,
  loadSubject,
  openChosenDevice,
  requireSavedFiles,
  surveyData,
} from './inputs.ts';
import { checkOutput, csvLine, writeOutput } from './output.ts';
import type { Session } from './program.ts';

interface EvaluateFlags extends SelectionFlags {
  readonly modelsDir: string;
  readonly output?: string;
  readonly device?: string;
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
  const stranger = models.find(
    ({ info }) =>
      info.fingerprint !== first.info.fingerprint || differences(first.info.config, info.config).length > 0,
  );
  if (stranger !== undefined) {
    throw new UsageError(
      `${first.path} and ${stranger.path} are from different runs. Give --models-dir one run.`,
    );
  }
  return models;
}

function toCsv({ runs }: Evaluation): string {
  const where = ['model', 'fold', 'seed', 'part', 'overlaps_training', 'symbol', 'venue', 'horizon'];
  const head = [...where, 'auc', 'auc_deviation', 'signal', 'baseline_auc', 'net', 'gross', 'trades'];
  const rows = runs.flatMap(({ model, fold, seed, part, overlapsTraining, books }) =>
    books.flatMap(({ symbol, venue, horizons, policy }) =>
      horizons.map(({ horizon, auc, aucDeviation, signal, baselineAuc }) => [
        ...[model, fold, seed, part, String(overlapsTraining), symbol, venue, horizon],
        ...[auc, aucDeviation, String(signal), baselineAuc, policy.net, policy.gross, policy.trades],
      ]),
    ),
  );
  return [head, ...rows].map((row) => `${csvLine(row)}\n`).join('');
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
  const [{ info }] = models;
  const config = configForFiles(info.config, files, flags);
  await checkOutput(flags.output, config.data.files);
  if (ownTestRows) requireSavedFiles(config);

  using device = openChosenDevice(config);
  const survey = await surveyData(config, session);
  await checkOutput(flags.output, survey.paths);
  if (ownTestRows && survey.fingerprint !== info.fingerprint) {
    throw new UsageError(
      `The rows of ${config.data.files.join(', ')} have changed since training. Name the files to score them as they are.`,
    );
  }
  const subject = await loadSubject(device, survey, config, session);
  const evaluation = {
    device: deviceName(device),
    ...(await evaluateModels(subject, models, ownTestRows, session.signal)),
  };
  if (flags.output !== undefined) {
    const text = /\.csv$/i.test(flags.output)
      ? toCsv(evaluation)
      : `${JSON.stringify(evaluation, null, 2)}\n`;
    await writeOutput(flags.output, text);
  }
  print(...describeEvaluation(evaluation, config.fee));
}
