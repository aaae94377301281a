// Compares two result files of `pnpm bench`: pnpm tsx bench/compare.ts BEFORE.json AFTER.json
import { readFileSync } from 'node:fs';
import type { Result } from './results.ts';

const MAX_SLOWDOWN = 1.1;

const paths = process.argv.slice(2);
if (paths.length !== 2) throw new Error('Give two result files: compare.ts BEFORE.json AFTER.json');
const [before, after]: { device: string; results: Result[] }[] = paths.map((path) =>
  JSON.parse(readFileSync(path, 'utf8')),
);
if (before.device !== after.device) {
  throw new Error(`The files come from different devices: ${before.device} and ${after.device}`);
}

console.log('| Workload | µs before | µs after | Ratio |\n|---|--:|--:|--:|');
for (const { id, microseconds: earlier } of before.results) {
  const later = after.results.find((result) => result.id === id)?.microseconds;
  const isRegression = later === undefined || later > MAX_SLOWDOWN * earlier;
  const ratio = later === undefined ? 'missing' : `${(later / earlier).toFixed(2)}×`;
  const cells = [id, earlier.toFixed(2), later?.toFixed(2) ?? '', isRegression ? `**${ratio}**` : ratio];
  console.log(`| ${cells.join(' | ')} |`);
  if (isRegression) process.exitCode = 1;
}
