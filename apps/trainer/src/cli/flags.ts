import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { parse } from 'smol-toml';
import { isBasisPoints } from '../config/fee.ts';
import type { Grid } from '../config/grid.ts';
import { isTime } from '../config/horizon.ts';
import type { Layer } from '../config/load.ts';
import { type Config, columnsSchema, FILL_RULES, TIME_UNITS } from '../config/schema.ts';
import { flatten, type Table } from '../config/table.ts';
import { EXTRAS, type Extra } from '../predict/extra-names.ts';

const DECIMAL = /^(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const MILLISECONDS: Readonly<Record<string, number>> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1e3 };

/** Parses a flag's whole number. */
export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text.trim())) throw new InvalidArgumentError('Give a whole number, 0 or more.');
  return Number(text);
}

/** Parses a flag's decimal number. */
export function decimalNumber(text: string): number {
  if (!DECIMAL.test(text.trim())) {
    throw new InvalidArgumentError('Give a number, 0 or more, such as 0.002.');
  }
  return Number(text);
}

/** Parses a fee in price units, such as "0.002", or in basis points, such as "0.5bp". */
export function feeAmount(text: string): number | string {
  if (isBasisPoints(text)) return text;
  if (DECIMAL.test(text.trim())) return Number(text);
  throw new InvalidArgumentError('Give a price, 0 or more, such as 0.002, or basis points, such as 0.5bp.');
}

/** Parses "10,30,100" or "100ms,1s". */
export function horizonList(text: string): (number | string)[] {
  return text
    .trim()
    .split(/[, ]+/)
    .map((word) => {
      if (/^\d+$/.test(word)) return Number(word);
      if (isTime(word)) return word;
      throw new InvalidArgumentError(
        'Give whole numbers of snapshots, such as 10,30,100, or times in ns, us, ms or s, such as 100ms,60s.',
      );
    });
}

/** Parses "250us", "1ms" or "0.5s" to milliseconds, which a bare number already is. */
export function milliseconds(text: string): number {
  const [, number, unit = 'ms'] =
    /^(\d+\.?\d*|\.\d+) *(ns|us|µs|ms|s)?$/.exec(text.trim().toLowerCase()) ?? [];
  if (number === undefined) throw new InvalidArgumentError('Give a time, such as 250us, 1ms or 0.5s.');
  return Number((Number(number) * MILLISECONDS[unit]).toPrecision(15));
}

/** Parses one `--set key=value`, adding it to those before it. */
export function setting(text: string, earlier: Layer[] = []): Layer[] {
  try {
    const settings = parse(text);
    if (flatten(settings).size > 0) return [...earlier, { settings, describe: (key) => `--set ${key}` }];
  } catch {
    // The parser's message speaks of documents and lines; the one below fits a flag.
  }
  throw new InvalidArgumentError(
    'Write it as in TOML, such as forecaster.hidden=256. Text needs quotes, and times are numbers.',
  );
}

/** Parses one `--grid key=a,b,c`, adding it to those before it. The values may also be in brackets, as in a file. */
export function gridAxis(text: string, earlier: Grid = {}): Grid {
  const [, key, list] = /^\s*(\w+(?:\.\w+)*)\s*=(.*)$/s.exec(text) ?? [];
  if (key !== undefined && Object.hasOwn(earlier, key))
    throw new InvalidArgumentError(`An earlier --grid has ${key} too. Give all its values in one.`);
  try {
    const values = parse(`values = [${list}]`).values as unknown[];
    return { ...earlier, [key]: values.length === 1 && Array.isArray(values[0]) ? values[0] : values };
  } catch {
    throw new InvalidArgumentError(
      `Write a key and its values as in TOML, such as forecaster.hidden=64,128 or 'features.without=[],["clock"]'. Text needs quotes.`,
    );
  }
}

/** Parses one `--with mid,spread`, adding it to those before it. */
export function extraList(text: string, earlier: Extra[] = []): Extra[] {
  const words = text
    .trim()
    .split(/[, ]+/)
    .flatMap((word) => (word === 'all' ? EXTRAS : word));
  if (words.every((word): word is Extra => EXTRAS.includes(word as Extra))) return [...earlier, ...words];
  throw new InvalidArgumentError(`Give some of ${EXTRAS.join(',')}, or all.`);
}

/** Parses one `--column role=name`, adding it to those before it. The names of levels may be a list with commas. */
function columnMapping(text: string, earlier: Table = {}): Table {
  const [, role = '', name] = /^\s*(\w+)\s*=(.+)$/.exec(text) ?? [];
  const roles = Object.keys(columnsSchema.shape);
  if (!roles.includes(role))
    throw new InvalidArgumentError(`Write role=name, with one of the roles ${roles.join(', ')}.`);
  return { ...earlier, [role]: /^(bid|ask)/.test(role) && name.includes(',') ? name.split(',') : name };
}

/** The flags that select rows, and that describe the user's own tables. */
export interface SelectionFlags {
  readonly symbol?: string[];
  readonly from?: string;
  readonly to?: string;
  readonly column?: Table;
  readonly tableSymbol?: string;
  readonly timeUnit?: string;
  readonly timeZone?: string;
}

/** Adds the flags that select rows, and that describe the user's own tables. */
export function withSelection(command: Command): Command {
  const collect = (text: string, earlier: string[] = []): string[] => [
    ...earlier,
    ...text.split(',').map((symbol) => symbol.trim()),
  ];
  return command
    .option('--symbol <names>', 'keep only these symbols or books (repeat it, or use commas)', collect)
    .option('--from <time>', 'the first trading day, or the time to start at')
    .option('--to <time>', 'the last trading day, or the time to stop before')
    .option(
      '--column <role=name>',
      'a column of your own table, such as bidPrice=BP{level} (repeatable)',
      columnMapping,
    )
    .option('--table-symbol <name>', "the symbol of your own table (default: from the file's path)")
    .addOption(
      new Option('--time-unit <unit>', "the unit of your own table's times, if they are numbers").choices(
        TIME_UNITS,
      ),
    )
    .option('--time-zone <zone>', "the zone of your own table's times, such as America/New_York or UTC");
}

/** The flags that say how orders fill and what they cost. */
export interface CostFlags {
  readonly fee?: number | string;
  readonly size?: number;
  readonly latency?: number;
  readonly fill?: Config['fill'];
}

/** Adds the flags of costs. `defaults` says where a missing one's value comes from, if not from the settings' defaults. */
export function withCosts(command: Command, defaults?: string): Command {
  const otherwise = (value: string): string => `(default: ${defaults ?? value})`;
  return command
    .option(
      '--fee <amount>',
      `price units per unit traded, or basis points such as 0.5bp ${otherwise('0')}`,
      feeAmount,
    )
    .option('--size <units>', `the size of a position; orders walk the book ${otherwise('1')}`, decimalNumber)
    .option(
      '--latency <time>',
      `from receiving a row until an order arrives ${otherwise('1ms')}`,
      milliseconds,
    )
    .addOption(
      new Option('--fill <rule>', `which book an order meets ${otherwise('auto')}`).choices(FILL_RULES),
    );
}

/** The flags that are settings. */
export interface SettingFlags extends SelectionFlags, CostFlags {
  readonly synthetic?: string;
  readonly device?: string;
  readonly seed?: number;
  readonly steps?: number;
  readonly horizons?: (number | string)[];
  readonly trainDays?: string;
  readonly validationDays?: string;
  readonly testDays?: string;
  readonly folds?: number;
  readonly trials?: number;
}

function given(table: Table): Table {
  return Object.fromEntries(Object.entries(table).filter(([, value]) => value !== undefined));
}

/** The command line as settings. Files replace a config's synthetic market, and the reverse. */
export function flagLayer(files: readonly string[], flags: SettingFlags): Layer {
  const {
    synthetic,
    symbol,
    from,
    to,
    device,
    seed,
    steps,
    horizons,
    fee,
    size,
    latency,
    fill,
    folds,
    trials,
  } = flags;
  const chosen = files.length > 0 || synthetic !== undefined;
  const source = chosen ? { files: files.map((file) => file && resolve(file)), synthetic } : {};
  const data = { ...source, ...given({ symbols: symbol, from, to }) };
  const { tableSymbol, timeUnit, timeZone, column, trainDays, validationDays, testDays } = flags;
  const table = given({ symbol: tableSymbol, timeUnit, timeZone, columns: column });
  const split = given({ trainDays, validationDays, testDays });
  const names: Readonly<Record<string, string>> = {
    'data.files': 'A file name',
    'data.symbols': '--symbol',
    'table.symbol': '--table-symbol',
    'table.timeZone': '--time-zone',
    split: 'The split',
  };
  return {
    settings: {
      ...given({ device, seed, steps, horizons, fee, size, latency, fill, folds, trials }),
      data,
      table,
      split,
    },
    describe: (key) =>
      names[key] ??
      `--${key
        .replace('data.', '')
        .replace('table.columns.', 'column ')
        .replace(/^split\.(.*)Days/, '$1-days')}`,
  };
}
