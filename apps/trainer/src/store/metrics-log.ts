import { appendFile, open, readFile } from 'node:fs/promises';
import type { MetricsRow } from '../train/metrics-row.ts';
import { unlessMissing } from './files.ts';
import { checksumOf, damaged, parseObject } from './records.ts';

/** The lines that were written to their end. */
function wholeLines(text: string): string[] {
  return text.split('\n').slice(0, -1);
}

/** Reads a finished trial's metrics, which must be as the trial left them. */
export async function readMetrics(path: string, checksum: string): Promise<MetricsRow[]> {
  const text = await readFile(path, 'utf8');
  if (checksumOf(text) !== checksum) throw damaged(path);
  return wholeLines(text).map((line) => JSON.parse(line));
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

  /** What `readMetrics` needs, once the trial is finished. */
  async checksum(): Promise<string> {
    return checksumOf(await readFile(this.path, 'utf8'));
  }

  /** Drops what an earlier process logged after its last checkpoint. */
  private async rewindTo(step: number): Promise<void> {
    const lines = wholeLines(await unlessMissing(readFile(this.path, 'utf8'), ''));
    const steps = lines.map((line) => parseObject(this.path, line).step);
    if (!steps.every(Number.isInteger)) throw damaged(this.path);
    const kept = lines.filter((_, index) => Number(steps[index]) < step);
    const file = await open(this.path, 'a');
    await file
      .truncate(kept.reduce((bytes, line) => bytes + Buffer.byteLength(line) + 1, 0))
      .finally(() => file.close());
    this.rewound = true;
  }
}
