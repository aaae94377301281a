import { pipeline } from 'node:stream/promises';
import { formatTime, type Survey } from '@warpline/order-book';
import { UsageError } from '../errors.ts';
import type { Predictions, SavedModel } from '../evaluate/saved-model.ts';
import { count, plural } from '../format.ts';
import { readModelInfo } from '../model/file.ts';
import type { SelectionFlags } from './flags.ts';
import { configForFiles, loadSubject, openChosenDevice, surveyData } from './inputs.ts';
import { checkOutput, csvLine, writeOutput } from './output.ts';
import type { Session } from './program.ts';

interface PredictFlags extends SelectionFlags {
  readonly model: string;
  readonly output?: string;
  readonly device?: string;
}

const ROWS_PER_WRITE = 16_384;

function formatRow({ times, probabilities, positions }: Predictions, row: number, book: string): string {
  const horizons = probabilities.length / times.length;
  let line = `${formatTime(times[row])},${book}`;
  for (let at = row * horizons; at < (row + 1) * horizons; at++) {
    line += Number.isNaN(probabilities[at]) ? ',' : `,${probabilities[at].toFixed(6)}`;
  }
  return `${line},${positions[row]}\n`;
}

async function* csv(
  model: SavedModel,
  survey: Survey,
  { progress, signal }: Session,
): AsyncGenerator<string> {
  const columns = model.info.config.horizons.map((horizon) => `p_up_${horizon}`);
  yield `${csvLine(['time', 'symbol', 'venue', ...columns, 'position'])}\n`;
  const books = new Map(survey.books.map(({ id, symbol, venue }) => [id, csvLine([symbol, venue])]));
  let written = 0;
  for await (const chunk of model.predict()) {
    const book = books.get(chunk.book) as string;
    for (let start = 0; start < chunk.times.length; start += ROWS_PER_WRITE) {
      signal.throwIfAborted();
      const length = Math.min(ROWS_PER_WRITE, chunk.times.length - start);
      yield Array.from({ length }, (_, row) => formatRow(chunk, start + row, book)).join('');
      written += length;
      progress.update(`Predicted ${count(written)} of ${plural(survey.snapshots, 'snapshot')}`);
    }
  }
}

/** `warpline predict`. */
export async function predict(
  files: readonly string[],
  flags: PredictFlags,
  session: Session,
): Promise<void> {
  if (flags.model === '') throw new UsageError('--model is empty. Give it a model file from a run.');
  const config = configForFiles((await readModelInfo(flags.model)).config, files, flags);
  await checkOutput(flags.output, [flags.model, ...files]);
  using device = openChosenDevice(config);
  const survey = await surveyData(config, session);
  await checkOutput(flags.output, survey.paths);
  const { dataSet } = await loadSubject(device, survey, config, session);
  const lines = csv(await dataSet.loadModel(flags.model), survey, session);
  if (flags.output === undefined) await pipeline(lines, process.stdout, { end: false });
  else await writeOutput(flags.output, lines);
  session.progress.say(`Wrote ${plural(survey.snapshots, 'row')} to ${flags.output ?? 'stdout'}`);
}
