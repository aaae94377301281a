// How fast files become snapshots, and in how much memory: tsx packages/order-book/bench/load.ts [rows] [files…]
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { survey, syntheticMarket, writeDbn } from '@warpline/order-book';
import { load, type Result, secondsSince } from './measure.ts';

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
