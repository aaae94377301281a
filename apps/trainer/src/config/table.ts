/** Nested settings, as TOML holds them. */
export type Table = Record<string, unknown>;

/** Whether a value is a table, and not a list, a date or a plain value. */
export function isTable(value: unknown): value is Table {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

/** A table's values by dotted key. */
export function flatten(table: Table, prefix = ''): Map<string, unknown> {
  return new Map(
    Object.entries(table).flatMap(([key, value]): [string, unknown][] =>
      isTable(value) ? [...flatten(value, `${prefix}${key}.`)] : [[prefix + key, value]],
    ),
  );
}

/** Lays one table over another. */
export function merge(base: Table, over: Table): Table {
  const keys = new Set([...Object.keys(base), ...Object.keys(over)]);
  return Object.fromEntries(
    [...keys].map((key) => {
      const [below, above] = [base[key], over[key]];
      if (isTable(below) && isTable(above)) return [key, merge(below, above)];
      return [key, Object.hasOwn(over, key) ? above : below];
    }),
  );
}

/** The table that has these values, given by dotted key. */
export function nest(entries: readonly (readonly [key: string, value: unknown])[]): Table {
  const tableOf = ([key, value]: (typeof entries)[number]): Table =>
    key.split('.').reduceRight((inner, part) => ({ [part]: inner }), value) as Table;
  return entries.map(tableOf).reduce(merge, {});
}

/** Whether a dotted key is one of some others, or lies in a table that they name. */
export function isWithin(key: string, names: readonly string[]): boolean {
  return names.some((name) => key === name || key.startsWith(`${name}.`));
}
