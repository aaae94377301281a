import { isDeepStrictEqual } from 'node:util';
import type { Config } from './schema.ts';
import { flatten } from './table.ts';

/** These only find the rows, which may have moved or been converted: the data's fingerprint is what must agree. */
const SELECTION = ['data.files', 'data.symbols', 'data.from', 'data.to', 'table'];
/** These change no result. The back end that `device` leads to is compared in its place. */
const INCIDENTAL = ['device', 'checkpointSeconds'];
const MAX_SHOWN = 160;

function selects(key: string): boolean {
  return SELECTION.some((name) => key === name || key.startsWith(`${name}.`));
}

function show(value: unknown): string {
  const text = JSON.stringify(value) ?? 'unset';
  return text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text;
}

function compare(saved: Config, given: Config, matters: (key: string) => boolean): string[] {
  const [before, now] = [flatten(saved), flatten(given)];
  return [...new Set([...before.keys(), ...now.keys()])]
    .filter((key) => matters(key) && !isDeepStrictEqual(before.get(key), now.get(key)))
    .map((key) => `${key} is ${show(before.get(key))}, not ${show(now.get(key))}`);
}

/** Names each setting that would make two runs differ on the same rows, as "key is x, not y". */
export function differences(saved: Config, given: Config): string[] {
  return compare(saved, given, (key) => !selects(key) && !INCIDENTAL.includes(key));
}

/** The same, for the settings that say which rows to read. */
export function selectionDifferences(saved: Config, given: Config): string[] {
  return compare(saved, given, selects);
}
