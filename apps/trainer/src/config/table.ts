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
