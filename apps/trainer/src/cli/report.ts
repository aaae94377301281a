import { explainFailure } from '../errors.ts';
import { FeatureSet } from '../features/feature-set.ts';
import { publish, publishSweep } from '../report/publish.ts';
import { describeSummary } from '../report/terminal/results.ts';
import { describeSweep } from '../report/terminal/sweep.ts';
import { print } from '../report/terminal/text.ts';
import { RunFolder } from '../store/folder.ts';
import { refuseLosingSetting, SweepFolder } from '../store/sweep-folder.ts';
import { DataInput } from './data-input.ts';
import { requireSavedFiles } from './inputs.ts';
import type { Session } from './session.ts';
import { finishFolds } from './train-fold.ts';

/** Scores the folds whose results are in an earlier format again. */
async function rescore(folder: RunFolder, session: Session): Promise<void> {
  const manifest = await folder.manifest();
  const outdated = await folder.outdatedFolds();
  if (manifest === undefined || outdated.length === 0) return;
  const config = { ...manifest.config, device: manifest.backend === 'cpu' ? 'cpu' : 'auto' };
  try {
    requireSavedFiles(config);
    using input = new DataInput(config, FeatureSet.of(config.features), 'evaluate', session);
    const snapshots = await input.load();
    await folder.claim(manifest.backend, manifest.config, snapshots.survey, { resume: true }, session.signal);
    await finishFolds({ ...session, folder, config, snapshots }, outdated);
  } catch (error) {
    // Without its data a run still reports, and its verdict then says whose figures they are.
    const { message, exitCode } = explainFailure(error);
    if (exitCode !== 2) throw error;
    session.progress.say(
      `The run cannot be scored again under the corrected rules. ${message.split('\n')[0]}`,
    );
  }
}

/** `warpline report`. It needs no data and no device, but uses them to correct the results of Warpline 0.1. */
export async function report(path: string, session: Session): Promise<void> {
  const sweep = new SweepFolder(path);
  const manifest = await sweep.manifest();
  if (manifest !== undefined) {
    const summary = await publishSweep(sweep, manifest, session.signal);
    return print(...describeSweep(summary, sweep), `Report: ${sweep.file('report.html')}`);
  }
  await refuseLosingSetting(path);
  const folder = new RunFolder(path);
  await rescore(folder, session);
  print(...describeSummary(await publish(folder, session.signal)), `Report: ${folder.file('report.html')}`);
}
