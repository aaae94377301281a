import { resolve } from 'node:path';
import { compareFingerprint } from '@warpline/order-book';
import { UsageError } from '../errors.ts';
import { evaluateModels } from '../evaluate/evaluation.ts';
import { tradeTable } from '../predict/trades.ts';
import { evaluationCsv, evaluationJson } from '../report/outputs.ts';
import { describeEvaluation } from '../report/terminal/evaluation.ts';
import { print } from '../report/terminal/text.ts';
import { findModels } from '../store/models.ts';
import { resolveSweep } from '../store/sweep-folder.ts';
import { DataInput } from './data-input.ts';
import type { CostFlags, SelectionFlags } from './flags.ts';
import { configForFiles, deviceName, featuresFor, requireSavedFiles } from './inputs.ts';
import { checkOutput, scoreFormatOf, tableFormatOf, writeOutput, writeTable } from './output.ts';
import type { Session } from './session.ts';

interface EvaluateFlags extends SelectionFlags, CostFlags {
  readonly modelsDir: string;
  readonly features?: string;
  readonly output?: string;
  readonly trades?: string;
  readonly device?: string;
}

async function checkOutputs({ output, trades }: EvaluateFlags, inputs: readonly string[]): Promise<void> {
  if (output && trades && resolve(output) === resolve(trades))
    throw new UsageError(`--output and --trades both name ${output}. Give each its own file.`);
  await checkOutput(output, inputs);
  await checkOutput(trades, inputs, '--trades');
  scoreFormatOf(output);
  tableFormatOf(trades);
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
  const models = await findModels(await resolveSweep(flags.modelsDir));
  const config = configForFiles(models[0].info.config, files, flags);
  const featureSet = await featuresFor(models, flags.features, session);
  await checkOutputs(flags, config.data.files);
  if (ownTestRows) requireSavedFiles(config);

  using input = new DataInput(config, featureSet, 'evaluate', session);
  const survey = await input.survey();
  await checkOutputs(flags, survey.paths);
  if (
    ownTestRows &&
    models.some(({ info }) => compareFingerprint(survey, info.fingerprint) === 'different')
  ) {
    throw new UsageError(
      `The rows of ${config.data.files.join(', ')} have changed since training. Name the files to score them as they are.`,
    );
  }
  const snapshots = await input.load();
  const request = { models, ownTestRows, synthetic: config.data.synthetic, signal: session.signal };
  const evaluation = {
    device: deviceName(snapshots.device),
    ...(await evaluateModels(snapshots, config, request)),
  };
  if (flags.output !== undefined) {
    const format = scoreFormatOf(flags.output) === 'csv' ? evaluationCsv : evaluationJson;
    await writeOutput(flags.output, format(evaluation));
  }
  if (flags.trades !== undefined) await writeTable(flags.trades, tradeTable(snapshots, config, request));
  print(...describeEvaluation(evaluation));
}
