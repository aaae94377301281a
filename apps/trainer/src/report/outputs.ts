// The files that `predict` and `evaluate` write, and how to know one again.
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { constants, unzipSync } from 'node:zlib';
import { formatTime, type Survey } from '@warpline/order-book';
import type { Horizon } from '../config/horizon.ts';
import type { Evaluation } from '../evaluate/evaluation.ts';
import type { Predictions } from '../evaluate/saved-model.ts';
import { csvLine } from './csv.ts';
import { jsonText } from './terminal/text.ts';

const SCORE_COLUMNS = [
  ...['model', 'fold', 'seed', 'part', 'overlaps_training', 'symbol', 'venue', 'horizon'],
  ...['auc', 'auc_deviation', 'signal', 'baseline_auc', 'net', 'gross', 'trades'],
];

/** How each kind of output starts. */
const OPENINGS = [
  /^time,symbol,venue(,p_up_\d+[a-z]*)+,position\n/,
  new RegExp(`^${SCORE_COLUMNS.join()}\n`),
  /^\{\n {2}"device": ".*",\n {2}"synthetic": /,
];
const OPENING_BYTES = 1024;

/** Whether a file starts as one that `predict` or `evaluate` wrote, compressed or not. */
export async function isCommandOutput(path: string): Promise<boolean> {
  const start = await buffer(createReadStream(path, { end: OPENING_BYTES }));
  const isGzip = start[0] === 0x1f && start[1] === 0x8b;
  try {
    const text = String(isGzip ? unzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }) : start);
    return OPENINGS.some((opening) => opening.test(text));
  } catch {
    return false;
  }
}

/** The first line of `predict`'s CSV. */
export function predictionHeader(horizons: readonly Horizon[]): string {
  return `${csvLine(['time', 'symbol', 'venue', ...horizons.map((horizon) => `p_up_${horizon}`), 'position'])}\n`;
}

/** The lines of `predict`'s CSV for the rows from `from` up to `to`. */
export function predictionLines(
  predictions: Predictions,
  from: number,
  to: number,
  { books }: Survey,
): string {
  const { book, times, probabilities, positions } = predictions;
  const names = csvLine([books[book].symbol, books[book].venue]);
  const horizons = probabilities.length / times.length;
  let text = '';
  for (let row = from; row < to; row++) {
    text += `${formatTime(times[row])},${names}`;
    for (let at = row * horizons; at < (row + 1) * horizons; at++) {
      text += Number.isNaN(probabilities[at]) ? ',' : `,${probabilities[at].toFixed(6)}`;
    }
    text += `,${positions[row]}\n`;
  }
  return text;
}

/** An evaluation's main figures, with a row for each model, part, book and horizon. */
export function evaluationCsv({ runs }: Evaluation): string {
  const rows = runs.flatMap(({ model, fold, seed, part, overlapsTraining, books }) =>
    books.flatMap(({ symbol, venue, horizons, policy }) =>
      horizons.map(({ horizon, auc, aucDeviation, signal, baselineAuc }) => [
        ...[model, fold, seed, part, String(overlapsTraining), symbol, venue, horizon],
        ...[auc, aucDeviation, String(signal), baselineAuc, policy.net, policy.gross, policy.trades],
      ]),
    ),
  );
  return [SCORE_COLUMNS, ...rows].map((row) => `${csvLine(row)}\n`).join('');
}

/** All of an evaluation's figures. */
export function evaluationJson({ device, synthetic, ...figures }: Evaluation): string {
  return jsonText({ device, synthetic, ...figures });
}
