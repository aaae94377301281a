// How fast Parquet tables and level updates load, at two sizes: tsx packages/order-book/bench/formats.ts [rows] [names…]
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { load, type Result } from './measure.ts';

const NAMES = ['parquet-10', 'parquet-2', 'tardis', 'binance', 'bybit'];

/** Runs this script in a process of its own, so that each measurement has its own peak memory and a cold start. */
async function inProcess(...words: (string | number)[]): Promise<string> {
  const command = [...process.execArgv, process.argv[1], ...words.map(String)];
  return (await promisify(execFile)(process.execPath, command)).stdout;
}

async function write(name: string, folder: string, rows: number, day: number): Promise<void> {
  const { writeParquet, writeUpdates } = await import('./generate.ts');
  if (name === 'tardis' || name === 'binance' || name === 'bybit')
    writeUpdates(join(folder, 'updates.csv'), rows, name);
  else writeParquet(join(folder, `XYZ_${day}.parquet`), rows, day, Number(name.split('-')[1]));
}

async function compare(rows: number, names: string[], root: string): Promise<void> {
  const cases = names.flatMap((name) =>
    [1, 10].map((scale) => ({ name, scale, folder: join(root, `${name}-${scale}`) })),
  );
  // Writing Parquet is slow, so its larger size is ten days that are written side by side.
  const jobs = cases.flatMap(({ name, scale, folder }) => {
    mkdirSync(folder);
    const files = name.startsWith('parquet') ? scale : 1;
    return Array.from({ length: files }, (_, day) => ['write', name, folder, (rows * scale) / files, day]);
  });
  async function writeRest(): Promise<void> {
    for (let job = jobs.pop(); job; job = jobs.pop()) await inProcess(...job);
  }
  await Promise.all(Array.from({ length: availableParallelism() }, writeRest));

  for (const { name, scale, folder } of cases) {
    const result: Result = JSON.parse(await inProcess('load', name, folder));
    // One of Bybit's lines holds several updates, and it is updates that are counted.
    const speed = Math.round((rows * scale) / (result['survey s'] + result['read s']));
    console.log(JSON.stringify({ ...result, rows: rows * scale, 'rows per second': speed }));
  }
}

const [first = '1000000', ...rest] = process.argv.slice(2);
if (first === 'write') await write(rest[0], rest[1], Number(rest[2]), Number(rest[3]));
else if (first === 'load') console.log(JSON.stringify(await load(rest[0], rest[1])));
else {
  const root = mkdtempSync(join(tmpdir(), 'warpline-formats-'));
  try {
    await compare(Number(first), rest.length > 0 ? rest : NAMES, root);
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
