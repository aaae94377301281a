// The grid of a sweep, and the settings that it stands for.
import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'smol-toml';
import { UsageError } from '../errors.ts';
import { count } from '../format.ts';
import { type Layer, resolveConfig } from './load.ts';
import { type Config, warmupRows } from './schema.ts';
import { flatten, isTable, isWithin, nest, type Table } from './table.ts';

/** The values to try, by dotted key. The last key changes fastest. */
export type Grid = Readonly<Record<string, readonly unknown[]>>;

/** What a sweep can rank its settings by. */
export const RANKINGS = ['auc', 'net'] as const;
export type Ranking = (typeof RANKINGS)[number];

/** One point of a grid. */
export interface Setting {
  /** Counted from 1. */
  readonly number: number;
  /** A value for each key of the grid. */
  readonly values: Table;
  readonly config: Config;
}

const MAX_SETTINGS = 1000;

const SAME_TASK = 'Settings can be compared only on the same rows, horizons and costs';
const FIXED: readonly [keys: readonly string[], reason: string][] = [
  [['data', 'table'], `it chooses the data. ${SAME_TASK}`],
  [['split', 'folds', 'validation.maxRows'], `it chooses the validation rows. ${SAME_TASK}`],
  [['horizons'], `it changes what is forecast. ${SAME_TASK}`],
  [['fee', 'size', 'latency', 'fill'], `it is a cost. ${SAME_TASK}`],
  [['seed', 'trials'], 'the best seed is only the luckiest. Use --trials to train each setting with several'],
  [['features.user'], '--features sets it. Vary features.without to leave some of your features out'],
  [
    ['device', 'checkpointSeconds', 'baseline', 'evidence', 'validation.importanceRows'],
    'it has no effect on the validation scores',
  ],
];

/** A value as it is written in TOML, on one line. */
export function showValue(value: unknown): string {
  if (!isTable(value)) return JSON.stringify(value);
  return `{ ${describeValues(value)} }`;
}

/** "forecaster.hidden = 64, policy.gamma = 0.9". */
export function describeValues(values: Table): string {
  return Object.entries(values)
    .map(([key, value]) => `${key} = ${showValue(value)}`)
    .join(', ');
}

/** Takes what only a sweep has, the table `grid` and the key `rankBy`, out of a settings file. */
export function splitGrid({
  settings: { grid = {}, rankBy, ...settings },
  describe,
}: Layer): [Layer, Grid, Ranking | undefined] {
  const ranking = RANKINGS.find((each) => each === rankBy);
  if (ranking !== rankBy) throw new UsageError(`${describe('rankBy')}: expected "auc" or "net".`);
  const axes = isTable(grid) ? [...flatten(grid)] : [['', grid] as const];
  const flawed = axes.find(([key, values]) => key === '' || !Array.isArray(values));
  if (flawed) {
    throw new UsageError(
      `${describe(`grid.${flawed[0]}`.replace(/\.$/, ''))}: [grid] is a table with a list of values for each key, such as forecaster.hidden = [64, 128].`,
    );
  }
  return [{ settings, describe }, Object.fromEntries(axes) as Grid, ranking];
}

/** Every combination of a grid's values. */
export function combinationsOf(grid: Grid): Table[] {
  return Object.entries(grid).reduce<Table[]>(
    (partial, [key, values]) =>
      partial.flatMap((chosen) => values.map((value) => ({ ...chosen, [key]: value }))),
    [{}],
  );
}

/** The dotted keys of the single settings that a grid varies. A value may be a table of several. */
export function variedKeys(grid: Grid): string[] {
  const keys = Object.entries(grid).flatMap(([key, values]) =>
    values.flatMap((value) => [...flatten({ [key]: value }).keys()]),
  );
  return [...new Set(keys)];
}

/** The tables of settings that are the policy's. They move the AUC by chance alone, if at all. */
const POLICY_TABLES = ['policy', 'replay', 'health'];

/** Names a point of a grid by its values other than the policy's. Points with one name differ only in the policy. */
export function forecasterOf(values: Table): string {
  const own = [...flatten(values)].filter(([key]) => !isWithin(key, POLICY_TABLES));
  return JSON.stringify(own.sort(([a], [b]) => a.localeCompare(b, 'en')));
}

/** How many choices a grid has, apart from the policy's settings. */
export function countForecasters(grid: Grid): number {
  return new Set(combinationsOf(grid).map(forecasterOf)).size;
}

/** What to rank a grid by, given the user's choice if there is one. */
export function chooseRanking(grid: Grid, chosen?: Ranking): Ranking {
  const isPolicyOnly = countForecasters(grid) === 1 && combinationsOf(grid).length > 1;
  if (isPolicyOnly && chosen === 'auc') {
    throw new UsageError(
      'The grid varies only the policy, which the AUC does not measure. Give --rank-by net to rank by the net result.',
    );
  }
  return chosen ?? (isPolicyOnly ? 'net' : 'auc');
}

function checkGrid(grid: Grid): void {
  const axes = Object.entries(grid);
  if (axes.length === 0)
    throw new UsageError(
      'A sweep needs settings to try. Give some, such as --grid forecaster.hidden=64,128,256.',
    );
  const size = axes.reduce((product, [, values]) => product * values.length, 1);
  if (size > MAX_SETTINGS)
    throw new UsageError(
      `The grid has ${count(size)} settings, and the limit is ${count(MAX_SETTINGS)}. Try fewer values.`,
    );
  for (const [key, values] of axes) {
    if (values.length === 0) throw new UsageError(`The grid has no value for ${key}. Give it some.`);
    const repeated = values.findIndex((value, at) =>
      values.slice(0, at).some((other) => isDeepStrictEqual(other, value)),
    );
    if (repeated >= 0)
      throw new UsageError(`The grid has ${key} = ${showValue(values[repeated])} twice. Give it once.`);
  }
  const varied = axes.flatMap(([key, values]) => variedKeys({ [key]: values }));
  for (const [at, key] of varied.entries()) {
    const [, reason] = FIXED.find(([keys]) => isWithin(key, keys)) ?? [];
    if (reason) throw new UsageError(`A grid cannot vary ${key}, because ${reason}.`);
    if (varied.indexOf(key) < at) throw new UsageError(`The grid varies ${key} twice. Give it once.`);
  }
}

/** A window that is longer than the warm-up delays each series' first forecast, and so changes the rows that are scored. */
function requireSameRows(settings: readonly Setting[]): void {
  const warmups = settings.map(({ config }) => warmupRows(config));
  const longest = Math.max(...warmups);
  if (warmups.every((rows) => rows === longest)) return;
  throw new UsageError(
    `forecaster.window = ${longest + 1} needs a longer warm-up than the grid's other windows, so they would be compared on different rows.\nAdd --set data.warmup=${longest}.`,
  );
}

/** Lays each point of a grid over some settings. It throws a `UsageError` unless all are valid and can be compared. */
export function expandGrid(layers: readonly Layer[], grid: Grid): Setting[] {
  checkGrid(grid);
  const settings = combinationsOf(grid).map((values, index) => {
    const point = {
      settings: nest(Object.entries(values)),
      describe: (key: string) => `With ${describeValues(values)} from the grid, ${key}`,
    };
    return { number: index + 1, values, config: resolveConfig([...layers, point]) };
  });
  requireSameRows(settings);
  return settings;
}

/** The settings that the grid lies over. A default that follows a varied key is left out, so that it follows it again. */
export function sharedSettings(settings: readonly Setting[]): Table {
  const [shared, differing] = [new Map<string, unknown>(), new Set<string>()];
  for (const { config, values } of settings) {
    const varied = flatten(values);
    for (const [key, value] of flatten(config)) {
      if (varied.has(key) || value === undefined) continue;
      if (!shared.has(key)) shared.set(key, value);
      else if (!isDeepStrictEqual(shared.get(key), value)) differing.add(key);
    }
  }
  return nest([...shared].filter(([key]) => !differing.has(key)));
}

/** A sweep as TOML that `--config` reads back. */
export function formatSweep({
  shared,
  grid,
  rankBy,
}: {
  shared: Table;
  grid: Grid;
  rankBy: Ranking;
}): string {
  return stringify({ rankBy, ...shared, grid });
}
