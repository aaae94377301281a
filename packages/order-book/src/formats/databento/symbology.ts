import { formatCount, InputError, limitError } from '../../errors.ts';
import { contents, type DataFile } from '../../io/file.ts';
import { checkName, LIMITS } from '../../limits.ts';

/** The symbol that an instrument id has from `from` up to, but not including, `to`. Dates are YYYYMMDD. */
interface Mapping {
  symbol: string;
  from: number;
  to: number;
}

/**
 * The memory that parsing needs, in mappings, for each object or array, each further value, and each symbol's key.
 */
const JSON_COSTS: [token: RegExp, mappings: number][] = [
  [/[[{]/g, 0.4],
  [/,/g, 0.2],
  [/(?<!"d0|"d1|"s)"\s?:/g, 2],
];

function mappingLimitError(file: string): InputError {
  return limitError(
    `it has more than ${formatCount(LIMITS.symbolMappings)} symbol mappings`,
    'Download fewer symbols or days at a time.',
    { file },
  );
}

/** Maps instrument ids to symbols, day by day. */
export class Symbology {
  private readonly mappings = new Map<number, Mapping[]>();
  private count = 0;

  /** `requestedById` is true if the data was requested by instrument id, so that the ids resolve to symbols. */
  constructor(
    private readonly file: string,
    private readonly requestedById: boolean,
  ) {}

  /** Records what a requested symbol or id resolved to between two dates. */
  add(requested: string, resolved: string, from: number, to: number): void {
    if (++this.count > LIMITS.symbolMappings) throw mappingLimitError(this.file);
    const [id, symbol] = this.requestedById ? [requested, resolved] : [resolved, requested];
    if (!/^\d+$/.test(id)) return;
    checkName(symbol, this.file);
    const known = this.mappings.get(Number(id)) ?? [];
    known.push({ symbol, from, to });
    this.mappings.set(Number(id), known);
  }

  /** An instrument's symbol on a UTC day, counted from 1970. */
  symbolOn(instrument: number, day: number): string | undefined {
    const date = dateOf(new Date(day * 86_400_000).toISOString());
    return this.mappings.get(instrument)?.find(({ from, to }) => from <= date && date < to)?.symbol;
  }

  /** An instrument's symbol, if it is the same on all the dates that are known. */
  onlySymbol(instrument: number): string | undefined {
    const mappings = this.mappings.get(instrument) ?? [];
    return mappings.every(({ symbol }) => symbol === mappings[0].symbol) ? mappings[0]?.symbol : undefined;
  }
}

/** Finds the symbology that came with a file, if there is one. */
export type FindSymbology = () => Promise<Symbology | undefined>;

/** The vendor's symbology.json. `d0` and `d1` are dates, and `s` is what the key resolves to between them. */
interface SymbologyJson {
  result: Record<string, { d0: string; d1: string; s: string | number }[]>;
  stype_in?: string;
  stype_out?: string;
}

function dateOf(iso: string): number {
  return Number(iso.slice(0, 10).replaceAll('-', ''));
}

function parseSymbology(text: string, file: string): Symbology {
  const { result, stype_in: inputType, stype_out: outputType }: SymbologyJson = JSON.parse(text);
  const symbology = new Symbology(file, inputType === 'instrument_id' && outputType !== 'instrument_id');
  for (const [requested, intervals] of Object.entries(result)) {
    for (const { d0, d1, s } of intervals) {
      if (!(dateOf(d0) <= dateOf(d1))) throw new RangeError('The dates are not an interval.');
      symbology.add(requested, String(s ?? ''), dateOf(d0), dateOf(d1));
    }
  }
  return symbology;
}

/** Reads the symbology.json of a vendor's download. */
export async function readSymbology(file: DataFile): Promise<Symbology> {
  const decoder = new TextDecoder();
  let text = '';
  let mappings = 0;
  for await (const { bytes } of contents(file, 1 << 20)) {
    const chunk = decoder.decode(bytes, { stream: true });
    // JSON.parse needs memory for each value, however short, so the values are counted first.
    for (const [token, cost] of JSON_COSTS) mappings += cost * (chunk.match(token)?.length ?? 0);
    if (mappings > LIMITS.symbolMappings) throw mappingLimitError(file.name);
    text += chunk;
    if (text.length > LIMITS.headerBytes) {
      throw limitError(
        `it is longer than ${formatCount(LIMITS.headerBytes)} bytes`,
        'Download the data with symbols mapped.',
        { file: file.name },
      );
    }
  }
  try {
    return parseSymbology(text, file.name);
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError("this is not Databento's symbology, or it is cut short. Download it again.", {
      file: file.name,
    });
  }
}
