import { isDeepStrictEqual } from 'node:util';
import { flatten, isWithin, type Table } from './table.ts';

/** These only find the rows, which may have moved or been converted: the data's fingerprint is what must agree. */
const SELECTION = ['data.files', 'data.symbols', 'data.from', 'data.to', 'table'];
/** These change no result. The back end that `device` leads to is compared in its place. */
const INCIDENTAL = ['device', 'checkpointSeconds'];
const MAX_SHOWN = 160;

const selects = (key: string): boolean => isWithin(key, SELECTION);

function show(value: unknown): string {
  const text = JSON.stringify(value) ?? 'unset';
  return text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text;
}

function compare(saved: Table, given: Table, matters: (key: string) => boolean): string[] {
  const [before, now] = [flatten(saved), flatten(given)];
  return [...new Set([...before.keys(), ...now.keys()])]
    .filter((key) => matters(key) && !isDeepStrictEqual(before.get(key), now.get(key)))
    .map((key) => `${key} is ${show(before.get(key))}, not ${show(now.get(key))}`);
}

/** Names each setting that would make two runs differ on the same rows, as "key is x, not y". */
export function differences(saved: Table, given: Table): string[] {
  return compare(saved, given, (key) => !selects(key) && !INCIDENTAL.includes(key));
}

/** The same, for the settings that say which rows to read. */
export function selectionDifferences(saved: Table, given: Table): string[] {
  return compare(saved, given, selects);
}
