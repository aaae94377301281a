// How fast files become snapshots, and in how much memory: tsx packages/order-book/bench/load.ts [rows] [files…]
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { survey, syntheticMarket, writeDbn } from '@warpline/order-book';

interface Result {
  input: string;
  rows: number;
  'survey s': number;
  'read s': number;
  /** Over both passes together. */
  'rows per second': number;
  /** The process's peak so far. */
  'peak MiB': number;
}

function secondsSince(start: number): number {
  return Math.round(performance.now() - start) / 1000;
}

async function load(input: string, path: string, fingerprint?: string): Promise<Result> {
  let start = performance.now();
  const data = await survey([path]);
  const surveySeconds = secondsSince(start);
  start = performance.now();
  let snapshots = 0;
  for await (const chunk of data.chunks({ reuse: true })) snapshots += chunk.count;
  const readSeconds = secondsSince(start);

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
    'peak MiB': Math.round(process.resourceUsage().maxRSS / 1024),
  };
}

async function loadGenerated(folder: string, rows: number): Promise<Result[]> {
  const path = join(folder, `${rows}.dbn`);
  const start = performance.now();
  await writeDbn(path, syntheticMarket({ rows }));
  console.error(`Wrote ${rows} rows in ${secondsSince(start)} s.`);
  const { fingerprint } = await survey([syntheticMarket({ rows })]);

  const results = [await load('DBN', path, fingerprint)];
  if (spawnSync('zstd', ['-q', '--rm', '-T0', path]).status === 0) {
    results.push(await load('DBN, zstd', `${path}.zst`, fingerprint));
  } else console.error('There is no zstd command here, so compressed DBN is not timed.');
  return results;
}

const [count = '20000000', ...files] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), 'warpline-load-'));
try {
  // A tenth of the rows comes first: if memory is flat, the peak then hardly rises.
  const results = await loadGenerated(folder, Math.ceil(Number(count) / 10));
  results.push(...(await loadGenerated(folder, Number(count))));
  for (const file of files) results.push(await load(file, file));
  console.table(results);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
