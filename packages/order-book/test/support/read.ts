import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Input, InputError, type SurveyOptions, survey } from '@warpline/order-book';
import { temporaryFolder } from '@warpline/testing';
import { expect } from 'vitest';

/** Writes files into a new folder, and gives the folder. */
export function folderOf(files: Record<string, string | Uint8Array>) {
  const folder = temporaryFolder();
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), contents);
  }
  return folder;
}

export const fileOf = (contents: string | Uint8Array, name = 'data') =>
  join(folderOf({ [name]: contents }), name);

/** Both passes, with the snapshots as plain objects in series order. */
export async function load(inputs: Input | Input[], options?: SurveyOptions) {
  const data = await survey([inputs].flat(), options);
  const snapshots = [];
  for await (const chunk of data.chunks()) {
    for (let row = 0; row < chunk.count; row++) {
      const levels = (column: Int32Array | Float32Array) => [...column.subarray(10 * row, 10 * row + 10)];
      snapshots[data.series[chunk.series].start + chunk.offset + row] = {
        series: chunk.series,
        time: chunk.time[row],
        until: chunk.until[row],
        exchangeTime: chunk.exchangeTime[row],
        exchangeUntil: chunk.exchangeUntil[row],
        day: chunk.day[row],
        bids: levels(chunk.bidPrice),
        asks: levels(chunk.askPrice),
        bidSizes: levels(chunk.bidSize),
        askSizes: levels(chunk.askSize),
        trade: chunk.tradeVolume[row],
        isTrade: chunk.isTrade[row] === 1,
      };
    }
  }
  expect(snapshots.length).toBe(data.snapshots);
  expect(Object.values(data.dropped).reduce((sum, rows) => sum + rows, data.snapshots)).toBe(data.rows);
  return { data, snapshots };
}

export async function expectSameData(actual: Input | Input[], expected: Input | Input[]) {
  const [one, other] = [await load(actual), await load(expected)];
  expect(one.snapshots).toEqual(other.snapshots);
  expect(one.data.series).toEqual(other.data.series);
  expect(one.data.fingerprint).toBe(other.data.fingerprint);
}

/** The message with which a survey is refused. */
export async function refusal(inputs: Input | Input[], options?: SurveyOptions) {
  const outcome = await survey([inputs].flat(), options).catch((error) => error);
  expect(outcome).toBeInstanceOf(InputError);
  expect(outcome.message).not.toContain('\n');
  return outcome.message as string;
}
