import { check, isListOf } from '../arguments.ts';
import { formatCount, formatList, InputError, limitError, quote } from '../errors.ts';
import { LIMITS } from '../limits.ts';
import type { RowSource } from '../rows.ts';
import { firstTimes, recipes } from './recipe.ts';

/** The names of the extra columns to load, or a function that is asked about each one that the data has. */
export type ExtraColumnChoice = readonly string[] | ((name: string) => boolean);

function chooseNames(sources: RowSource[], choice: ExtraColumnChoice): string[] {
  if (typeof choice === 'function') {
    const offered = new Set(sources.flatMap((source) => source.extraColumns ?? []));
    // Sorted, so that the order of the files and of their columns does not matter.
    return [...offered].filter((name) => choice(name)).sort();
  }
  const valid =
    isListOf(choice, (name) => typeof name === 'string') && new Set(choice).size === choice.length;
  check(valid, 'extraColumns', 'an array of different names, or a function', choice);
  return [...choice];
}

function loading(source: RowSource, names: string[]): RowSource {
  const { name, format, bytes, hasEveryEvent, hasTrades, extraColumns = [] } = source;
  const missing = names.find((wanted) => !extraColumns.includes(wanted));
  if (missing !== undefined) {
    const offered = formatList(extraColumns.map(quote)) || 'none';
    throw new InputError(`there is no extra numeric column ${quote(missing)}. It has ${offered}.`, {
      file: name,
    });
  }
  const batches: RowSource['batches'] = (signal) => source.batches(signal, names);
  const recipe = recipes.get(source.batches);
  if (recipe) recipes.set(batches, { ...recipe, extraColumns: names });
  const firstTime = firstTimes.get(source.batches);
  if (firstTime !== undefined) firstTimes.set(batches, firstTime);
  return {
    name,
    format,
    bytes,
    hasEveryEvent,
    hasTrades,
    extraColumns,
    batches,
  };
}

/** Returns the chosen names, and sources that load those columns. Every source must have them all. */
export function loadExtraColumns(
  sources: RowSource[],
  choice: ExtraColumnChoice = [],
): { sources: RowSource[]; extraColumns: string[] } {
  const extraColumns = chooseNames(sources, choice);
  if (extraColumns.length > LIMITS.extraColumns)
    throw limitError(
      `More than ${formatCount(LIMITS.extraColumns)} extra columns are chosen`,
      'Choose fewer.',
    );
  if (extraColumns.length === 0) return { sources, extraColumns };
  return { sources: sources.map((source) => loading(source, extraColumns)), extraColumns };
}
