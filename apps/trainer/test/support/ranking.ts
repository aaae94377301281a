// The device's statistics, on books whose rows are given on the host.
import { joinField } from '../../src/dataset/arrays.ts';
import { aucWithinBooks } from '../../src/stats/auc.ts';
import { runningTotals } from '../../src/stats/describe.ts';
import { describeHorizon, sumMoves } from '../../src/stats/horizon.ts';
import { Ranking } from '../../src/stats/ranking.ts';

/** One field of all books, as a matrix on a device. */
export function matrixOf(device, books, field, horizons) {
  const values = joinField(Float32Array, books, field);
  return device.from(values, [values.length / horizons, horizons]);
}

/** Each horizon's AUC over books of `{ probabilities, moves }`. */
export async function aucsOf(device, books, horizons) {
  using probabilities = matrixOf(device, books, 'probabilities', horizons);
  using moves = matrixOf(device, books, 'moves', horizons);
  using ranking = new Ranking(moves, runningTotals(books.map((book) => book.moves.length / horizons)));
  ranking.rank(probabilities, moves);
  return aucWithinBooks(await ranking.read());
}

/** Describes one horizon of one book, whose spans end at `ends`. */
export async function horizonOf(device, { times, moves, roundTrips }, horizon, ends = [times.length]) {
  const [spans] = await sumMoves(device.from(moves, [moves.length, 1]), device.from(roundTrips), ends);
  return describeHorizon(times, spans, horizon);
}
