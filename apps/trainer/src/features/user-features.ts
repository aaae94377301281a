// The features of a user's file: loading them, checking them, and knowing them again.
import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { FEATURE_NAME, MAX_USER_FEATURES } from '../config/schema.ts';
import { errorCode, UsageError } from '../errors.ts';
import { list, someOf } from '../format.ts';
import type { Moment } from './book.ts';
import { type Feature, HISTORY, type Past, type Recurrence, type Usual } from './past.ts';
import { SAMPLE_ROWS, SAMPLE_TICK, sampleBook, uniformDraws } from './sample-book.ts';
import { isSame, type Trace, trace } from './trace.ts';

/** A user's features, by name. */
export type UserFeatures = Readonly<Record<string, Feature>>;

/** What a user feature is known again by. */
export interface FeatureSample {
  /** On the sample book, with null where one is not finite. */
  readonly values: readonly (number | null)[];
  /** Of the function's own text. */
  readonly textSha256: string;
}

/** By the feature's name. */
export type FeatureSamples = Readonly<Record<string, FeatureSample>>;

/** The arguments of each method of `past`: how many come before its options, and its one option. */
const METHODS: Readonly<Record<string, { values: number; option?: string; usage: string }>> = {
  previous: {
    values: 1,
    usage:
      '(value), and goes back one snapshot. For up to three, use past.lastWhen(true, value, { skip: 3 })',
  },
  average: {
    values: 1,
    option: 'snapshots',
    usage: '(value, { snapshots: 20 }). For a time, use past.decayedSum',
  },
  decayedSum: { values: 1, option: 'seconds', usage: '(value, { seconds: 5 })' },
  lastWhen: { values: 2, option: 'skip', usage: '(condition, value), and may take { skip: 1 } too' },
  secondsSince: { values: 1, usage: '(condition)' },
  snapshotsSince: { values: 1, usage: '(condition)' },
};
const METHOD_CALL = new RegExp(`\\.(${Object.keys(METHODS).join('|')})\\(`, 'g');
const COMMENT = /\/\/.*|\/\*[\s\S]*?\*\//g;

/** Each call of a feature is one more pass over the data. */
const MAX_CALLS = 16;
const SHAPE = 'Write: export default { topSize: (book) => book.bidSize[0] }';
const SAME_CALLS =
  'it must make the same calls of `past` at every snapshot. Call first, outside any if, ?:, && or ||, and then choose';

const firstLine = (error: unknown): string =>
  String(error instanceof Error ? error.message : error).split('\n')[0];

/** Runs a module, and takes its default export. */
export async function importFeatures(path: string): Promise<UserFeatures> {
  if (!(await stat(path).catch(() => undefined))?.isFile())
    throw new UsageError(
      `${path}: no such file. Give --features a JavaScript module, such as my-features.mjs.`,
    );
  const { default: features } = await import(pathToFileURL(resolve(path)).href).catch((error) => {
    const remedy =
      errorCode(error) === 'ERR_UNKNOWN_FILE_EXTENSION'
        ? 'Name it .mjs. TypeScript needs Node 22.18 or later, or NODE_OPTIONS="--import tsx".'
        : 'It must be an ES module, named .mjs, that Node can run by itself.';
    throw new UsageError(`${path} cannot be loaded: ${firstLine(error)}.\n${remedy}`);
  });
  const entries = typeof features === 'object' ? Object.entries(features ?? {}) : [];
  if (entries.length === 0 || entries.length > MAX_USER_FEATURES)
    throw new UsageError(
      `${path} must export an object of 1 to ${MAX_USER_FEATURES} features by default.\n${SHAPE}`,
    );
  for (const [name, feature] of entries) {
    if (!FEATURE_NAME.test(name))
      throw new UsageError(
        `${path}: ${JSON.stringify(name)} cannot name a feature. Use up to 64 letters, digits and _, with a letter first.`,
      );
    if (typeof feature !== 'function')
      throw new UsageError(`${path}: the feature ${name} is not a function.\n${SHAPE}`);
  }
  return features;
}

/** An object that cannot be changed, and refuses a misspelt field. */
function strict<Fields extends object>(noun: string, fields: Fields): Fields {
  return new Proxy(Object.freeze(fields), {
    get(target, key) {
      if (key in target || typeof key === 'symbol') return Reflect.get(target, key);
      throw new Error(`${noun} has no \`${key}\`. It has ${list(Object.keys(target))}`);
    },
  });
}

/** A `past` that refuses arguments which it would otherwise ignore. */
function checkingArguments(past: Past): Past {
  const methods = Object.entries(METHODS).map(([name, { values, option, usage }]) => {
    const method = (...given: unknown[]): number => {
      const [options = {}, ...surplus] = given.slice(values);
      const areValues =
        given.length >= values &&
        given.slice(0, values).every((value) => ['number', 'boolean'].includes(typeof value));
      const areOptions =
        typeof options === 'object' && Object.keys(options ?? {}).every((key) => key === option);
      if (!areValues || !areOptions || surplus.length > 0) throw new Error(`past.${name} takes ${usage}`);
      return Reflect.apply(past[name as 'previous'], past, [...given.slice(0, values), options]);
    };
    return [name, method];
  });
  return {
    ...Object.fromEntries(methods),
    book: strict('past.book', past.book),
    usual: strict('past.usual', past.usual),
  };
}

function checkRecurrence({ kind, setting }: Recurrence): void {
  if (kind === 'average' && !(setting >= 1 && setting < Infinity))
    throw new Error('past.average needs a span of 1 or more, such as { snapshots: 20 }');
  if (kind === 'decayedSum' && !(setting > 0))
    throw new Error('past.decayedSum needs a time above 0, such as { seconds: 5 }');
  if (kind === 'lastWhen' && !(Number.isInteger(setting) && setting >= 0 && setting < HISTORY))
    throw new Error(`past.lastWhen can skip 0 to ${HISTORY - 1} times`);
}

/** The sample book, with a value for any extra column that is read. Those columns' names are added to `read`. */
export function sampleWithExtras(read: Set<string>): Moment[] {
  const columns = new Map<string, number[]>();
  const valueAt = (row: number, mid: number, name: string): number => {
    read.add(name);
    if (!columns.has(name)) columns.set(name, uniformDraws(name, SAMPLE_ROWS));
    const draw = (columns.get(name) as number[])[row];
    // A column may be a small number, a price, a price in ticks, or of any size.
    return [4 * draw - 1, SAMPLE_TICK * (mid + 6 * draw - 3), mid + 6 * draw - 3, 10 ** (15 * draw - 6)][
      row % 4
    ];
  };
  return sampleBook((row, mid) => new Proxy({}, { get: (_, name) => valueAt(row, mid, String(name)) }));
}

/** Traces a user's feature. Whatever goes wrong is reported under its name. */
export function traceUserFeature(
  name: string,
  compute: Feature,
  moments: readonly Moment[],
  usual: readonly Usual[],
): Trace {
  // A call is known by its order, so each snapshot must make the first one's calls, from the same places.
  let [first, calls]: [string | undefined, string] = [undefined, ''];
  const noteCall = (call: number, recurrence: Recurrence): void => {
    checkRecurrence(recurrence);
    if (call >= MAX_CALLS)
      throw new Error(`it calls \`past\` more than ${MAX_CALLS} times. Split it into several`);
    calls += `${recurrence.setting} ${new Error().stack}`;
  };
  const checked: Feature = (book, past) => {
    calls = '';
    const value = compute(strict('book', book), strict('past', checkingArguments(past)));
    if (typeof value !== 'number' && typeof value !== 'boolean')
      throw new Error(
        `it must return one number, but returns ${Array.isArray(value) ? 'an array' : typeof value}`,
      );
    first ??= calls;
    if (calls !== first) throw new Error(SAME_CALLS);
    return value;
  };
  try {
    const traced = trace(checked, moments, usual, noteCall);
    // A call that is written and was never made lies in a branch that the sample book does not take.
    const written = String(compute).replace(COMMENT, '').match(METHOD_CALL) ?? [];
    if (written.length > traced.recurrences.length) throw new Error(SAME_CALLS);
    return traced;
  } catch (error) {
    throw new UsageError(`The feature ${name} cannot be used: ${firstLine(error)}.`);
  }
}

/** The sample of a feature that has been traced. */
export function sampleOf(compute: Feature, { values }: Trace): FeatureSample {
  return {
    values: values.map((value) => (Number.isFinite(value) ? value : null)),
    textSha256: createHash('sha256').update(String(compute).replace(/\s/g, '')).digest('hex'),
  };
}

/** A warning about features whose code has changed although their values on the sample book have not, if there are any. */
export function rewrittenNote(saved: FeatureSamples, given: FeatureSamples): string | undefined {
  const names = Object.keys(saved).filter((name) => saved[name].textSha256 !== given[name].textSha256);
  if (names.length === 0) return undefined;
  return `Warning: the code of ${someOf(names)} has changed since training. Its values on the sample book are the same, but it may differ on your data`;
}

/** Throws a `UsageError` unless the features are those that a model or a run was trained with. */
export function requireSameFeatures(owner: string, saved: FeatureSamples, given: FeatureSamples): void {
  const changed = Object.keys(saved).filter((name) => !isSame(saved[name].values, given[name]?.values ?? []));
  if (changed.length === 0) return;
  throw new UsageError(
    `The definition of ${someOf(changed)} has changed since ${owner} was trained.\nGive --features the file as it was then, or train again into a new folder.`,
  );
}
