import { appendFile, open, readFile } from 'node:fs/promises';
import type { MetricsRow } from '../training/metrics-row.ts';
import { unlessMissing } from './files.ts';

/** The lines that were written to their end. */
async function wholeLines(path: string): Promise<string[]> {
  return (await unlessMissing(readFile(path, 'utf8'), '')).split('\n').slice(0, -1);
}

/** Reads a finished trial's metrics. */
export async function readMetrics(path: string): Promise<MetricsRow[]> {
  return (await wholeLines(path)).map((line) => JSON.parse(line));
}

/** One trial's metrics.jsonl. After a resume it ends as an unbroken run's would. */
export class MetricsLog {
  private rewound = false;

  constructor(
    private readonly path: string,
    private readonly trial: { readonly fold: number; readonly seed: number },
  ) {}

  /** Adds rows, and flushes them so that no checkpoint can be ahead of the log. */
  async append(rows: readonly MetricsRow[]): Promise<void> {
    if (rows.length === 0) return;
    if (!this.rewound) await this.rewindTo(rows[0].step);
    const text = rows.map((row) => `${JSON.stringify({ ...this.trial, ...row })}\n`).join('');
    await appendFile(this.path, text, { flush: true });
  }

  /** Drops what an earlier process logged after its last checkpoint. */
  private async rewindTo(step: number): Promise<void> {
    const kept = (await wholeLines(this.path)).filter((line) => JSON.parse(line).step < step);
    const file = await open(this.path, 'a');
    await file
      .truncate(kept.reduce((bytes, line) => bytes + Buffer.byteLength(line) + 1, 0))
      .finally(() => file.close());
    this.rewound = true;
  }
}
