// LOBSTER's files have no header. People add their own, and may then put the columns in any order.

/** The columns of a message file, in LOBSTER's order. */
export const MESSAGE_COLUMNS = ['time', 'type', 'order id', 'size', 'price', 'direction'];
const LEVEL_COLUMNS = ['ask price', 'ask size', 'bid price', 'bid size'];

const SIZE = 'size|sz|qty|quantity|vol|volume|shares|amount';
const PRICE = 'price|px|prc';
const MESSAGE_NAMES = [
  'time|timestamp|ts|sec|secs|seconds|timesec',
  'type|event',
  'id|order|ref',
  SIZE,
  PRICE,
  'dir|direction|side|sign',
].map((names) => new RegExp(`^(order|event|message|msg|trade)?(${names})$`));
const SIDES = [
  /ask(s(?=[pavq]|s[iz]))?|sell|offer|^a(?=[psvq]$)/,
  /bid(s(?=[pavq]|s[iz]))?|buy|^b(?=[psvq]$)/,
];
const LEVEL_FIELDS = [`${PRICE}|p|`, `${SIZE}|s|v|q`].map((names) => new RegExp(`^(${names})$`));

/** For each cell of a header, the standard position of the column that it names, or undefined if it is unknown. */
export type NamedColumns = (number | undefined)[];

/** The name of the column at a standard position in an order-book file. */
export function bookColumn(position: number): string {
  return `${LEVEL_COLUMNS[position % 4]} ${Math.floor(position / 4) + 1}`;
}

function lettersOf(cell: string): string {
  return cell.toLowerCase().replace(/\([^()]*\)|[^a-z]/g, '');
}

/** Reads names such as `Time (sec)`, `event_type` and `qty`. */
export function readMessageHeader(cells: string[]): NamedColumns {
  return cells.map((cell) => {
    const column = MESSAGE_NAMES.findIndex((pattern) => pattern.test(lettersOf(cell)));
    return column < 0 ? undefined : column;
  });
}

/** Reads names such as `ask_price_1`, `BIDs1` and `asks[0].amount`. Levels may count from 0 or 1. */
export function readBookHeader(cells: string[]): NamedColumns {
  // pandas numbers the repeats of a name from .1, so the bare name is level 0.
  const unnumbered = cells.some((cell) => /\.1$/.test(cell)) ? 0 : 1;
  const columns = cells.map((cell) => {
    const letters = lettersOf(cell).replace(/level|lvl|best/, '');
    const level = Number(/\d+/.exec(cell)?.[0] ?? unnumbered);
    for (const [side, pattern] of SIDES.entries()) {
      if (!pattern.test(letters)) continue;
      const rest = letters.replace(pattern, '');
      const field = LEVEL_FIELDS.findIndex((names) => names.test(rest));
      if (field >= 0) return 4 * level + 2 * side + field;
    }
    return undefined;
  });
  const firstLevel = columns.some((column) => column !== undefined && column < 4) ? 0 : 1;
  return columns.map((column) => (column === undefined ? undefined : column - 4 * firstLevel));
}

/**
 * Returns the position in the file of each of `count` standard columns. A column that the header does not name
 * stays in its usual place, counted from `start`. Returns undefined if two columns would then share a position.
 */
export function findPositions(named: NamedColumns, count: number, start: number): number[] | undefined {
  const positions = Array.from({ length: count }, (_, column) => start + column);
  const seen = new Set<number>();
  for (const [position, column] of named.entries()) {
    // A name that is used twice keeps its usual place, if it has it.
    if (column === undefined || column >= count || named[start + column] === column) continue;
    if (seen.has(column)) return undefined;
    seen.add(column);
    positions[column] = position;
  }
  return new Set(positions).size === count ? positions : undefined;
}
