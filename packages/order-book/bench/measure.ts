import { survey } from '@warpline/order-book';

/** The speed of both passes over one input. */
export interface Result {
  input: string;
  rows: number;
  'survey s': number;
  'read s': number;
  /** Over both passes together. */
  'rows per second': number;
  /** Of all threads together. */
  'CPU s': number;
  /** The process's peak so far. */
  'peak MiB': number;
}

/** Seconds since a reading of `performance.now()`. */
export function secondsSince(start: number): number {
  return Math.round(performance.now() - start) / 1000;
}

/** Reads a file or folder as the trainer does, and checks its fingerprint if one is given. */
export async function load(input: string, path: string, fingerprint?: string): Promise<Result> {
  const cpuBefore = process.cpuUsage();
  let start = performance.now();
  const data = await survey([path]);
  const surveySeconds = secondsSince(start);
  start = performance.now();
  let snapshots = 0;
  for await (const chunk of data.chunks({ reuse: true })) snapshots += chunk.count;
  const readSeconds = secondsSince(start);
  const { user, system } = process.cpuUsage(cpuBefore);

  if (snapshots !== data.snapshots)
    throw new Error(`${input}: ${snapshots} of ${data.snapshots} snapshots came`);
  if (fingerprint && data.fingerprint !== fingerprint)
    throw new Error(`${input} differs from what was written`);
  return {
    input,
    rows: data.rows,
    'survey s': surveySeconds,
    'read s': readSeconds,
    'rows per second': Math.round(data.rows / (surveySeconds + readSeconds)),
    'CPU s': Math.round((user + system) / 1e4) / 100,
    'peak MiB': Math.round(process.resourceUsage().maxRSS / 1024),
  };
}
