import { readFile } from 'node:fs/promises';
import { writeFileAtomically } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import type { RunFolder } from '../store/folder.ts';
import type { Summary } from '../store/formats.ts';
import { readMetrics } from '../store/metrics-log.ts';
import { summarize } from '../store/summary.ts';
import type { MetricsRow } from '../train/metrics-row.ts';
import { renderReport } from './html/page.ts';
import { jsonText } from './terminal/text.ts';

async function* contents(paths: readonly string[]): AsyncGenerator<string> {
  for (const path of paths) yield await readFile(path, 'utf8');
}

/**
 * Writes metrics.jsonl, summary.json and report.html from the folds that are finished. Processes take turns, so
 * whichever finishes last leaves the whole run's.
 */
export async function publish(folder: RunFolder, signal: AbortSignal): Promise<Summary> {
  const manifest = await folder.manifest();
  if (manifest === undefined) {
    throw new UsageError(`${folder.path} holds no run. Give the folder that "warpline train --out" wrote.`);
  }
  return folder.exclusively(signal, async () => {
    const folds = await folder.results(manifest);
    if (folds.length === 0) {
      throw new UsageError(`No fold in ${folder.path} is finished. Go on with "warpline train --resume".`);
    }
    const summary = summarize(manifest, folds);
    const logs = summary.runs.map(({ fold, seed }) => folder.trial(fold, seed).metrics);
    const metrics: MetricsRow[][] = [];
    for (const [index, log] of logs.entries())
      metrics.push(await readMetrics(log, summary.runs[index].metricsSha256));
    await writeFileAtomically(folder.file('metrics.jsonl'), contents(logs));
    await writeFileAtomically(folder.file('summary.json'), jsonText(summary));
    const page = await renderReport({ config: manifest.config, summary, folds, metrics });
    await writeFileAtomically(folder.file('report.html'), page);
    return summary;
  });
}
