import { readFile } from 'node:fs/promises';
import { writeFileAtomically } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import { resumeCommand } from '../format.ts';
import type { RunFolder } from '../store/folder.ts';
import type { Summary, SweepReport } from '../store/formats.ts';
import { readMetrics } from '../store/metrics-log.ts';
import { summarize } from '../store/summary.ts';
import type { SweepFolder, SweepPlan } from '../store/sweep-folder.ts';
import type { MetricsRow } from '../train/metrics-row.ts';
import { type ReportInput, renderReport } from './html/page.ts';
import { jsonText } from './terminal/text.ts';

async function* contents(paths: readonly string[]): AsyncGenerator<string> {
  for (const path of paths) yield await readFile(path, 'utf8');
}

async function writeResults(folder: RunFolder | SweepFolder, input: ReportInput): Promise<void> {
  await writeFileAtomically(folder.file('summary.json'), jsonText(input.summary));
  await writeFileAtomically(folder.file('report.html'), await renderReport(input));
}

async function publishRun(folder: RunFolder, signal: AbortSignal): Promise<ReportInput> {
  const manifest = await folder.manifest();
  if (manifest === undefined) {
    throw new UsageError(`${folder.path} holds no run. Give the folder that "warpline train --out" wrote.`);
  }
  return folder.exclusively(signal, async () => {
    const folds = await folder.results(manifest);
    if (folds.length === 0) {
      throw new UsageError(
        `No fold in ${folder.path} is finished. Go on with ${resumeCommand('train', folder.path, manifest)}.`,
      );
    }
    const logs = folds.flatMap(({ fold, models }) =>
      models.map(({ seed }) => folder.trial(fold, seed).metrics),
    );
    const metrics: MetricsRow[][] = [];
    for (const [index, { metricsSha256 }] of folds.flatMap(({ outcomes }) => outcomes).entries())
      metrics.push(await readMetrics(logs[index], metricsSha256));
    const input = { config: manifest.config, summary: summarize(manifest, folds, metrics), folds, metrics };
    await writeFileAtomically(folder.file('metrics.jsonl'), contents(logs));
    await writeResults(folder, input);
    return input;
  });
}

/**
 * Writes metrics.jsonl, summary.json and report.html from the folds that are finished. Processes take turns, so
 * whichever finishes last leaves the whole run's.
 */
export async function publish(folder: RunFolder, signal: AbortSignal): Promise<Summary> {
  return (await publishRun(folder, signal)).summary;
}

/** Publishes a sweep's best run, and writes the same summary and report with the comparison at the top of the sweep. */
export async function publishSweep(
  folder: SweepFolder,
  manifest: SweepPlan,
  signal: AbortSignal,
): Promise<SweepReport> {
  const sweep = await folder.ranking(manifest);
  const input = await publishRun(folder.run(sweep.best), signal);
  const summary = { sweep, ...input.summary };
  await writeResults(folder, { ...input, summary });
  return summary;
}
