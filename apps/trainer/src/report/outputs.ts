// The files that `predict` and `evaluate` write, and how to know one again.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { constants, unzipSync } from 'node:zlib';
import type { Evaluation } from '../evaluate/evaluation.ts';
import { csvLine } from '../table/csv-line.ts';
import { PARQUET_CREATOR } from '../table/table.ts';
import { jsonText } from './terminal/text.ts';

const SCORE_COLUMNS = [
  ...['model', 'fold', 'seed', 'part', 'overlaps_training', 'symbol', 'venue', 'horizon'],
  ...['auc', 'auc_deviation', 'signal', 'baseline_auc', 'net', 'gross', 'trades'],
];

/** How each kind of output starts. */
const OPENINGS = [
  /^time,symbol,venue(,p_up_\d+[a-z]*)+,position(,mid)?(,spread)?(,move_\d+[a-z]*)*(,fold)?(,in_training)?(\n|,feature_)/,
  /^time,symbol,venue,fold,seed,part,quantity,position,mid,price,spread_cost,fee,gross,net\n/,
  new RegExp(`^${SCORE_COLUMNS.join()}\n`),
  /^\{\n {2}"device": ".*",\n {2}"synthetic": /,
];
const OPENING_BYTES = 1024;

/** A Parquet file's footer names its writer at its end. */
async function isOwnParquet(path: string): Promise<boolean> {
  const start = Math.max(0, (await stat(path)).size - OPENING_BYTES);
  return (await buffer(createReadStream(path, { start }))).includes(PARQUET_CREATOR);
}

/** Whether a file starts as one that `predict` or `evaluate` wrote, compressed or not. */
export async function isCommandOutput(path: string): Promise<boolean> {
  const start = await buffer(createReadStream(path, { end: OPENING_BYTES }));
  if (start.toString('latin1', 0, 4) === 'PAR1') return isOwnParquet(path);
  const isGzip = start[0] === 0x1f && start[1] === 0x8b;
  try {
    const text = String(isGzip ? unzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }) : start);
    return OPENINGS.some((opening) => opening.test(text));
  } catch {
    return false;
  }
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
