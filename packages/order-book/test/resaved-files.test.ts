import { describe, expect, test } from 'vitest';
import { expectSameData, fileOf, refusal } from './support/read.ts';
import { csvTable, dbn, joinTable, records } from './support/records.ts';

const rows = records(300);
const table = csvTable(rows, 'pandas', 'pretty');
const raw = csvTable(rows, 'raw');
const text = joinTable(table);

const mapCells = (change: (cell: string, name: string) => string, from = table) =>
  from.map((cells, line) => (line === 0 ? cells : cells.map((cell, at) => change(cell, from[0][at]))));
const mapColumns = (pattern: RegExp, change: (cell: string) => string, from = table) =>
  mapCells((cell, name) => (pattern.test(name) ? change(cell) : cell), from);
const withTimes = (change: (cell: string) => string, from = table) =>
  joinTable(mapColumns(/ts_/, change, from), ';');
const withDate = (date: string) =>
  withTimes((cell) => cell.replace('2024-07-03T', `${date} `).replace('Z', ''));
const decimalCommas = mapCells((cell) => cell.replace('.', ','));
const group = (mark: string) => (cell: string) => cell.replace(/^(\d)(\d{3})$/, `$1${mark}$2`);
const quoted = (from: string[][]) => joinTable(from.map((cells) => cells.map((cell) => `"${cell}"`)));

describe('reads like a clean file', () => {
  test.each([
    ['semicolons', joinTable(table, ';')],
    ['tabs', joinTable(table, '\t')],
    ['bars', joinTable(table, '|')],
    ['spaces after commas', joinTable(table, ', ')],
    ['a byte-order mark', `\ufeff${text}`],
    ['CRLF', text.replaceAll('\n', '\r\n')],
    ['CR', text.replaceAll('\n', '\r')],
    ['no last line ending', text.trimEnd()],
    ['upper case', text.toUpperCase()],
    ['lower case', text.toLowerCase()],
    ['spaces in the names', text.replaceAll('_', ' ')],
    ['every cell quoted', quoted(table)],
    ['an index column', joinTable(table.map((cells, line) => [line === 0 ? '' : `${line - 1}`, ...cells]))],
    ['columns in another order', joinTable(table.map((cells) => cells.toReversed()))],
    ['a separator at each end of line', text.replaceAll('\n', ',\n')],
    ['empty rows', `\n${text.replaceAll('\n', '\n\n,,,\n')}`],
    ['a title', `DBN export, "AAPL\nsep=;\n\n${joinTable(table, ';')}`],
    ['decimal commas', joinTable(decimalCommas, ';')],
    ['quoted decimal commas', quoted(decimalCommas)],
    ['thousands commas', quoted(mapColumns(/_sz_/, group(',')))],
    ['thousands points', joinTable(mapColumns(/_sz_/, group('.'), decimalCommas), ';')],
    ['whole prices with no point', joinTable(mapColumns(/_px_/, (cell) => cell.replace(/\.0$/, '')))],
    ['sizes as floats', joinTable(mapColumns(/_sz_|size/, (cell) => `${cell}.0`))],
    ['NaN for empty levels', joinTable(mapColumns(/_px_/, (cell) => cell || 'NaN'))],
    ['a rounded empty level', joinTable(raw).replaceAll('9223372036854775807', '9.22337E+18')],
    [
      'nanoseconds with an exponent and every digit',
      withTimes((cell) => `${cell[0]}.${cell.slice(1)}E+18`, raw),
    ],
    ['nanoseconds with a point', withTimes((cell) => `${cell}.0`, raw)],
    ['the year first, with slashes', withDate('2024/07/03')],
    ['the day first, with dots', withDate('03.07.2024')],
    ['a short month name', withDate('3-Jul-2024')],
    ['a long month name', withDate('July 3, 2024')],
    ['a twelve-hour clock', withTimes((cell) => cell.replace('T13', ' 1').replace('Z', ' PM'))],
    ['another time zone', withTimes((cell) => cell.replace('T13', ' 09').replace('Z', '-04:00'))],
  ])('%s', (_, contents) => expectSameData(fileOf(contents), fileOf(dbn(rows))));

  test.each(['07/23/2024', '23/07/2024', '7/23/24', '23.07.24'])('%s, which has one reading', (date) => {
    return expectSameData(fileOf(withDate(date)), fileOf(withDate('2024-07-23')));
  });

  test('lines are counted rightly when a CRLF is split between two reads', async () => {
    const crlf = `${text}bad\n`.replaceAll('\n', '\r\n');
    const title = 'x'.repeat(65_535 - 2 - crlf.lastIndexOf('\r', 65_000));
    expect(`${title}\r\n${crlf}`[65_535]).toBe('\r');
    expect(await refusal(fileOf(`${title}\r\n${crlf}`))).toContain('line 303:');
  });
});

describe('is refused, with the cause', () => {
  const scientific = (cell: string) => Number(cell).toExponential(2).toUpperCase();
  const wholePrices = mapColumns(/_px_/, (cell) => cell.slice(0, 3), csvTable(rows, 'pretty', 'raw'));

  test.each([
    [
      'nanoseconds as 1.72E+18',
      withTimes(scientific, raw),
      /line 2: ts_recv "1.72E\+18" lost its last digits/,
    ],
    ['nanoseconds as floats', withTimes((cell) => Number(cell).toExponential(), raw), /lost its last digits/],
    [
      'nanoseconds cut to 15 digits',
      withTimes((cell) => `${cell.slice(0, 15)}0000`, raw),
      /cut to 15 digits/,
    ],
    ['nanoseconds that were floats', withTimes((cell) => `${BigInt(Number(cell))}`, raw), /held as floats/],
    ['nanoseconds printed from floats', withTimes((cell) => `${Number(cell)}`, raw), /held as floats/],
    [
      'nanoseconds as numpy saves them',
      withTimes((cell) => Number(cell).toExponential(18), raw.slice(0, 3)),
      /held as floats/,
    ],
    ['times cut to minutes', withTimes((cell) => cell.slice(0, 16)), /times were rounded/],
    ['times cut to hundredths', withTimes((cell) => cell.slice(0, 22)), /times were rounded/],
    ['times with no date', withTimes((cell) => cell.slice(14, 21)), /not a time with a date/],
    ['raw prices as 2.34E+11', joinTable(mapColumns(/_px_/, scientific, raw)), /"2.34E\+11" was rounded/],
    ['23/07/24, whose year may be first', withDate('23/07/24'), /Write the date as/],
    ['03/07/2024', withDate('03/07/2024'), /day or the month first/],
    [
      '1.000 with nothing to tell by',
      joinTable(mapColumns(/_sz_/, group('.'), wholePrices), ';'),
      /decimal mark or a thousands mark/,
    ],
    ['the newest row first', joinTable([table[0], ...table.slice(1).toReversed()]), /time runs backwards/],
    ['UTF-16', Buffer.from(`\ufeff${text}`, 'utf16le'), /UTF-16. Save it as UTF-8/],
  ])('%s', async (_, contents, cause) => expect(await refusal(fileOf(contents))).toMatch(cause));
});
