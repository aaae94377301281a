import { formatCount, InputError } from '../../errors.ts';
import { contents, type DataFile } from '../../io/file.ts';
import { checkName, LIMITS } from '../../limits.ts';

/** The symbol that an instrument id has from one date up to, but not on, another. Dates are YYYYMMDD. */
interface Mapping {
  symbol: string;
  from: number;
  to: number;
}

/** What parsing pays memory for, as shares of one mapping: an object or array, a further value, and a symbol's key. */
const JSON_COSTS: [token: RegExp, mappings: number][] = [
  [/[[{]/g, 0.4],
  [/,/g, 0.2],
  [/(?<!"d0|"d1|"s)"\s?:/g, 2],
];

function tooManyMappings(file: string): InputError {
  const cause = `it has more than ${formatCount(LIMITS.symbolMappings)} symbol mappings, which is the limit`;
  return new InputError(`${cause}. Download fewer symbols or days at a time.`, { file });
}

/** The symbols behind instrument ids, day by day. */
export class Symbology {
  private readonly mappings = new Map<number, Mapping[]>();
  private count = 0;

  /** `askedById` is whether the data was asked for by id, so that the symbols are the answers. */
  constructor(
    private readonly file: string,
    private readonly askedById: boolean,
  ) {}

  /** Notes what something that was asked for stood for between two dates. */
  add(asked: string, answer: string, from: number, to: number): void {
    if (++this.count > LIMITS.symbolMappings) throw tooManyMappings(this.file);
    const [id, symbol] = this.askedById ? [asked, answer] : [answer, asked];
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

/** Gives the symbology that came with a file, if any did. */
export type FindSymbology = () => Promise<Symbology | undefined>;

/** What the vendor's symbology.json holds. `d0` and `d1` are dates, and `s` is the answer between them. */
interface SymbologyJson {
  result: Record<string, { d0: string; d1: string; s: string | number }[]>;
  stype_in?: string;
  stype_out?: string;
}

function dateOf(iso: string): number {
  return Number(iso.slice(0, 10).replaceAll('-', ''));
}

function parseSymbology(text: string, file: string): Symbology {
  const { result, stype_in: askedBy, stype_out: answeredBy }: SymbologyJson = JSON.parse(text);
  const symbology = new Symbology(file, askedBy === 'instrument_id' && answeredBy !== 'instrument_id');
  for (const [asked, intervals] of Object.entries(result)) {
    for (const { d0, d1, s } of intervals) {
      if (!(dateOf(d0) <= dateOf(d1))) throw new RangeError('The dates are no interval.');
      symbology.add(asked, String(s ?? ''), dateOf(d0), dateOf(d1));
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
    const piece = decoder.decode(bytes, { stream: true });
    // Parsing takes memory by the value, not by the byte, so values are counted first.
    for (const [token, cost] of JSON_COSTS) mappings += cost * (piece.match(token)?.length ?? 0);
    if (mappings > LIMITS.symbolMappings) throw tooManyMappings(file.name);
    text += piece;
    if (text.length > LIMITS.headerBytes) {
      const cause = `it is longer than ${formatCount(LIMITS.headerBytes)} bytes, which is the limit`;
      throw new InputError(`${cause}. Download the data with symbols mapped.`, { file: file.name });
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
