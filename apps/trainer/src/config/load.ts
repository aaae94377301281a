import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { parse, stringify, TomlError } from 'smol-toml';
import type { z } from 'zod';
import { UsageError } from '../errors.ts';
import { type Config, columnsSchema, configSchema } from './schema.ts';
import { flatten, isTable, isWithin, merge, type Table } from './table.ts';

const MAX_CONFIG_BYTES = 16 * 2 ** 20;

/** Settings from one place, not yet checked. */
export interface Layer {
  readonly settings: Table;
  /** How to name one of its settings, given its dotted key, in an error. */
  describe(key: string): string;
}

/** Reads a TOML file. The paths in it are relative to its own folder. */
export async function readConfigFile(path: string): Promise<Layer> {
  const found = await stat(path).catch(() => undefined);
  if (found === undefined || found.isDirectory()) {
    throw new UsageError(`${path}: no such file. Give --config a TOML file.`);
  }
  if (found.size > MAX_CONFIG_BYTES) {
    throw new UsageError(`${path} is over 16 MiB, too large for settings. Give --config a TOML file.`);
  }
  const settings = parseToml(path, new TextDecoder().decode(await readFile(path)));
  if (isTable(settings.data) && Array.isArray(settings.data.files)) {
    settings.data.files = settings.data.files.map((file) =>
      typeof file === 'string' && file !== '' ? resolve(dirname(path), file) : file,
    );
  }
  return { settings, describe: (key) => `${path}: ${key}` };
}

function parseToml(path: string, text: string): Table {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const [cause] = error.message.split('\n');
    throw new UsageError(`${path}, line ${error.line}: ${cause}. Write settings as key = value.`);
  }
}

/** The setting that an unknown key may have meant: the same word in another spelling or another table. */
function suggestion(key: string): string | undefined {
  const word = (dotted: string): string =>
    dotted
      .replace(/.*\./, '')
      .replace(/[-_]|s$/g, '')
      .toLowerCase();
  const known = [
    ...flatten(configSchema.parse({})).keys(),
    'steps',
    'data.synthetic',
    'data.from',
    'data.to',
    'table.timeUnit',
    'table.timeZone',
    'table.columns',
    ...Object.keys(columnsSchema.shape).map((role) => `table.columns.${role}`),
    ...['train', 'validation', 'test'].map((part) => `split.${part}Days`),
  ];
  const matches = known.filter((candidate) => word(candidate) === word(key));
  return matches.find((match) => match.split('.')[0] === key.split('.')[0]) ?? matches[0];
}

function explain(issue: z.core.$ZodIssue, layers: readonly Layer[]): string {
  const path = issue.path.filter((part) => typeof part === 'string');
  const name = (key: string): string => {
    const sets = (layer: Layer): boolean =>
      [...flatten(layer.settings).keys()].some((own) => isWithin(own, [key]));
    return layers.findLast(sets)?.describe(key) ?? key;
  };
  if (issue.code !== 'unrecognized_keys') return `${name(path.join('.'))}: ${issue.message}.`;
  const keys = issue.keys.map((key) => [...path, key].join('.'));
  if (keys.includes('grid')) return `${name('grid')}: only "warpline sweep" takes a grid.`;
  const meant = suggestion(keys[0]);
  const subject = [name(keys[0]), ...keys.slice(1)].join(', ');
  return `${subject}: no such setting${meant ? ` (did you mean ${meant}?)` : ''}.`;
}

/** Lays later settings over earlier ones, checks them, and fills in the defaults. */
export function resolveConfig(layers: readonly Layer[]): Config {
  const result = configSchema.safeParse(layers.map((layer) => layer.settings).reduce(merge, {}));
  if (!result.success) {
    const faults = [...new Set(result.error.issues.map((issue) => explain(issue, layers)))];
    throw new UsageError(`${faults.slice(0, 5).join(' ')}\nSee "warpline train --help", or --print-config.`);
  }
  const { data } = result.data;
  if (data.files.length > 0 && data.synthetic !== undefined) {
    throw new UsageError('Both files and a synthetic market were given. Choose one.');
  }
  if (result.data.split.testDays !== undefined && result.data.folds > 1) {
    throw new UsageError('Days to test on make one fold. Leave out --folds, or the days.');
  }
  if (data.files.length === 0) data.synthetic ??= 'planted';
  return result.data;
}

/** A config as TOML that `--config` reads back. */
export function formatConfig(config: Config): string {
  return stringify(config);
}
