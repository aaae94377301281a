import { appendFile, open, readFile } from 'node:fs/promises';
import type { MetricsRow } from '../train/metrics-row.ts';
import { unlessMissing } from './files.ts';
import { checksumOf, damaged, parseObject } from './records.ts';

const WRITE_MS = 1000;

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
  /** The last step in the file, once that is known. */
  private written = Number.POSITIVE_INFINITY;
  private pending: MetricsRow[] = [];
  private wroteAt = performance.now();

  constructor(
    private readonly path: string,
    private readonly trial: { readonly fold: number; readonly seed: number },
  ) {}

  /** Adds rows, in place of any earlier ones from the same steps on. They reach the file every second or so. */
  async append(rows: readonly MetricsRow[]): Promise<void> {
    this.pending.length = this.pending.findLastIndex(({ step }) => step < rows[0].step) + 1;
    this.pending.push(...rows);
    if (performance.now() - this.wroteAt >= WRITE_MS) await this.write({ flush: false });
  }

  /** Puts all rows on disk. Call it before a checkpoint, so that none is ahead of the log. */
  flush(): Promise<void> {
    return this.write({ flush: true });
  }

  /** What `readMetrics` needs, once the trial is finished. */
  async checksum(): Promise<string> {
    return checksumOf(await readFile(this.path, 'utf8'));
  }

  private async write(options: { flush: boolean }): Promise<void> {
    const rows = this.pending.splice(0);
    if (rows.length > 0 && rows[0].step <= this.written) await this.rewindTo(rows[0].step);
    const text = rows.map((row) => `${JSON.stringify({ ...this.trial, ...row })}\n`).join('');
    await appendFile(this.path, text, options);
    this.written = rows.at(-1)?.step ?? this.written;
    this.wroteAt = performance.now();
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
  }
}
