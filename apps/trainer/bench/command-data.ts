// The files that commands.ts runs the commands on. All but GOOG are the synthetic market with its planted signal.
import { appendFileSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LEVELS, type RowBatch, syntheticMarket, writeDbn } from '@warpline/order-book';

const MICROSECONDS_PER_DAY = 86_400_000_000n;

const HEADER = `exchange,symbol,timestamp,local_timestamp,${Array.from({ length: LEVELS }, (_, level) =>
  ['asks', 'bids'].map((side) => `${side}[${level}].price,${side}[${level}].amount`),
)}\n`;

function tardisLines({ count, time, price, size }: RowBatch, day: number): string {
  let text = '';
  for (let row = 0; row < count; row++) {
    const received = time[row] / 1000n + BigInt(day) * MICROSECONDS_PER_DAY;
    text += `synthetic,SYNTH,${received},${received}`;
    for (let bid = 2 * LEVELS * row; bid < (2 * row + 1) * LEVELS; bid++)
      text += `,${price[bid + LEVELS]},${size[bid + LEVELS]},${price[bid]},${size[bid]}`;
    text += '\n';
  }
  return text;
}

async function writeTardis(path: string, rows: number, day: number): Promise<void> {
  writeFileSync(path, HEADER);
  for await (const batch of syntheticMarket({ rows, seed: 1 + day }).batches())
    appendFileSync(path, tardisLines(batch, day));
}

/** Writes something under another name first, so that a folder of data can be used again after an interruption. */
async function unlessThere(path: string, write: (path: string) => Promise<void>): Promise<string> {
  if (existsSync(path)) return path;
  rmSync(`${path}.part`, { recursive: true, force: true });
  await write(`${path}.part`);
  renameSync(`${path}.part`, path);
  return path;
}

/** One uncompressed DBN file. */
export function largeDbn(folder: string, rows: number): Promise<string> {
  return unlessThere(join(folder, `${rows}.dbn`), (path) => writeDbn(path, syntheticMarket({ rows })));
}

/** One CSV file in Tardis's layout. */
export function largeCsv(folder: string, rows: number): Promise<string> {
  return unlessThere(join(folder, `${rows}.csv`), (path) => writeTardis(path, rows, 0));
}

/** A folder of such files, one for each day. */
export function smallFiles(folder: string, files: number, rows: number): Promise<string> {
  return unlessThere(join(folder, `${files}-days-of-${rows}`), async (path) => {
    mkdirSync(path);
    for (let day = 0; day < files; day++) await writeTardis(join(path, `${day}.csv`), rows, day);
  });
}
