const whole = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const significant = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat('en-US', { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const conjunction = new Intl.ListFormat('en-GB');

/** What stands for a figure that could not be taken. */
export const UNKNOWN = '–';

/** 1234567 as "1,234,567". */
export function count(value: number): string {
  return whole.format(value);
}

/** "1 trade", "2 trades". */
export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** Three decimals, for AUCs and ratios. */
export function decimal(value: number | null): string {
  return value?.toFixed(3) ?? UNKNOWN;
}

/** Four decimals, for differences between AUCs. */
export function fineDecimal(value: number | null): string {
  return value === null ? UNKNOWN : (Number(value.toFixed(4)) + 0).toFixed(4);
}

/** One AUC at each horizon, as "0.731 / 0.728 / 0.680". */
export function aucs<Key extends 'auc' | 'baselineAuc' | 'fillAuc' = 'auc'>(
  horizons: readonly Readonly<Record<NoInfer<Key>, number | null>>[],
  key: Key = 'auc' as Key,
): string {
  return horizons.map((score) => decimal(score[key])).join(' / ');
}

/** An interval as "0.701 to 0.742". */
export function interval(ends: readonly [number, number] | null): string {
  return ends?.map(decimal).join(' to ') ?? UNKNOWN;
}

/** A sum in price units, which may be tiny: two decimals, or three figures if that says more. */
export function amount(value: number | null): string {
  if (value === null || Number.isNaN(value)) return UNKNOWN;
  if (value === 0) return '0';
  const fine = significant.format(value);
  return Math.abs(value) < 1 && /\.\d{3}/.test(fine) ? fine : cents.format(value);
}

/** A gain or a loss, with its sign. */
export function signed(value: number): string {
  return `${value > 0 ? '+' : ''}${amount(value)}`;
}

/** A result in price units, as "+1.50", or in basis points, as "+1.50 bp". */
export function money(value: number | null, unit: 'price' | 'bp'): string {
  if (value === null) return UNKNOWN;
  return unit === 'bp' && !Number.isNaN(value) ? `${signed(value)} bp` : signed(value);
}

/** A time to three figures, as "0.125 ms". */
export function milliseconds(value: number | null): string {
  return value === null ? UNKNOWN : `${significant.format(value)} ms`;
}

/** Seconds to three figures, in the unit that suits them: "250 µs", "12.5 ms" or "3.2 s". */
export function duration(seconds: number | null): string {
  if (seconds === null) return UNKNOWN;
  if (seconds >= 1) return `${significant.format(seconds)} s`;
  return seconds >= 1e-3 ? milliseconds(1e3 * seconds) : `${significant.format(1e6 * seconds)} µs`;
}

/** 0.123 as "12.3%". */
export function percent(share: number | null): string {
  return share === null ? UNKNOWN : `${(100 * share).toFixed(1)}%`;
}

/** "10, 30 and 100". */
export function list(items: readonly (string | number)[]): string {
  return conjunction.format(items.map(String));
}

/** A list of names that may be long: "A, B, C and 12 more". */
export function someOf(names: readonly string[], max = 5): string {
  return list(names.length > max ? [...names.slice(0, max), `${count(names.length - max)} more`] : names);
}

/** ISO text to the second: "2012-06-21 13:30:00". */
export function clock(iso: string): string {
  return iso.slice(0, 19).replace('T', ' ');
}

/** Orders books for display. */
export function byName(a: { readonly name: string }, b: { readonly name: string }): number {
  return a.name.localeCompare(b.name, 'en');
}

/** Text as one word of a shell's command. */
export function shellWord(text: string): string {
  return /^[\w./@:+,=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** What a run or a sweep stores of the user's features. It does not know where their file is. */
interface Featured {
  readonly userFeatures: object;
}

/** What a suggested command must end with, if it needs the user's features. */
export function featuresFlag({ userFeatures }: Featured): string {
  return Object.keys(userFeatures).length > 0 ? ' --features FILE' : '';
}

/** The command that goes on with the run or sweep in a folder, in quotes. */
export function resumeCommand(command: 'train' | 'sweep', folder: string, saved: Featured): string {
  return `"warpline ${command} --resume --out ${shellWord(folder)}${featuresFlag(saved)}"`;
}
