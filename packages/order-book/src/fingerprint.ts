import { createHash } from 'node:crypto';
import { check } from './arguments.ts';
import type { BookStats, SeriesStats } from './series/scan-stats.ts';

/** A version 1 fingerprint has no prefix, and is the hash of the books and receive times alone. */
const VERSION_1 = /^[0-9a-f]{64}$/;

/**
 * `2:`, then a hash of the books, trades and receive times, then a shorter hash of the exchange times and
 * `hasEveryEvent`.
 */
export function fingerprintOf(books: BookStats[], stride: number): string {
  function digest(prefix: string, describe: (series: SeriesStats) => string): string {
    const hash = createHash('sha256').update(prefix);
    for (const { series } of books) hash.update(`book ${series.map(describe)}`);
    return hash.digest('hex');
  }
  // The stride affects `timeAt`, and data with one fingerprint must be split at the same times.
  const snapshots = digest(`stride ${stride}`, (series) => `${series.snapshots}:${series.hash}`);
  const timing = digest('timing', (series) => `${series.hasEveryEvent}:${series.exchangeHash}`);
  return `2:${snapshots}${timing.slice(0, 16)}`;
}

/**
 * Tells whether a stored fingerprint, of any version, was taken from the surveyed data. Version 1 ignored the rows'
 * flags and kept sides priced at 0, so where those changed the snapshots, a mismatch proves nothing and the answer is `unknown`.
 */
export function compareFingerprint(
  survey: { readonly fingerprint: string; readonly isChangedByFlags: boolean },
  stored: string,
): 'same' | 'different' | 'unknown' {
  check(typeof survey?.fingerprint === 'string', 'survey', 'the result of survey()', survey);
  check(typeof stored === 'string', 'stored', 'a fingerprint', stored);
  if (!VERSION_1.test(stored)) return stored === survey.fingerprint ? 'same' : 'different';
  if (survey.fingerprint.startsWith(`2:${stored}`)) return 'same';
  return survey.isChangedByFlags ? 'unknown' : 'different';
}
