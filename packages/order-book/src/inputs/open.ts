import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { check, isListOf } from '../arguments.ts';
import { InputError } from '../errors.ts';
import { checkFileType, detectSource, hasHeader, openBinanceTable } from '../formats/detect.ts';
import { lobsterSource } from '../formats/lobster.ts';
import { type LobsterName, parseLobsterName } from '../formats/lobster-files.ts';
import { symbolFromPath } from '../formats/own/file-symbol.ts';
import { checkTableOptions, type TableOptions } from '../formats/own/options.ts';
import { binanceSource, parseBinanceName } from '../formats/updates/binance.ts';
import { type DataFile, estimatedSize, isEmptyArchive } from '../io/file.ts';
import { type Input, isRowSource, type RowSource } from '../rows.ts';
import { checkPassOptions } from './pass.ts';
import { recipes } from './recipe.ts';
import { Symbologies } from './symbologies.ts';
import { compareText, FileWalker, locate, type SkipEntry, type SkippedFile } from './walk.ts';

/** How to search for files. */
export interface OpenOptions {
  /** Asked about each file and folder found inside a folder. Its answer is the reason listed in `skipped`. */
  skip?: SkipEntry;
  /** What your own tables do not say about themselves. */
  table?: TableOptions;
  /** If this is one symbol, it also names a table that has no symbol column, unless the paths name several. */
  symbols?: readonly string[];
  /** Stops the search, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Tardis serves an empty gzip for a day with no data. */
const EMPTY_DAY = 'an empty archive, for a period with no data';

/** The row sources found in the inputs. */
export interface OpenedInputs {
  /** In the order given, with a folder's files sorted by name. A pair of LOBSTER's or Binance's is one source. */
  sources: RowSource[];
  /** The real path of every file on disk that they read. */
  paths: string[];
  /** Files that hold no rows. */
  skipped: SkippedFile[];
}

/** Picks the other file of a LOBSTER pair from a list of paths, preferring one with the same extension. */
function pickPartner(name: LobsterName, paths: string[]): string | undefined {
  const partners = paths.filter((path) => {
    const other = parseLobsterName(path);
    return other?.pair === name.pair && other.kind !== name.kind;
  });
  return partners.find((path) => basename(path) === name.partner) ?? partners.sort(compareText)[0];
}

/** Looks among the files given, then beside the file, then among those given from other folders. */
async function findPartner(
  file: DataFile,
  name: LobsterName,
  given: Map<string, DataFile>,
): Promise<DataFile | undefined> {
  const folder = dirname(file.name);
  const known =
    given.get(join(folder, name.partner)) ?? given.get(pickPartner(name, [...given.keys()]) ?? '');
  if (known) return known;

  // A folder inside a zip cannot be listed, and all its files are among those given.
  const neighbours = (await readdir(folder).catch(() => [])).map((entry) => join(folder, entry));
  const beside = pickPartner(name, neighbours);
  const partner = beside
    ? await locate(beside)
    : [...given.values()].find((other) => basename(other.name) === name.partner);
  return typeof partner === 'object' ? partner : undefined;
}

function missingPartner(file: DataFile, { partner }: LobsterName): InputError {
  const reason = `LOBSTER files come in pairs, and ${partner} is missing. Put it in the same folder.`;
  return new InputError(reason, { file: file.name });
}

/** Lets the one selected symbol name the tables, unless their paths name several symbols from which it could select. */
function withSelectedSymbol(
  table: TableOptions,
  symbols: OpenOptions['symbols'],
  files: DataFile[],
): TableOptions {
  if (
    table.symbol !== undefined ||
    symbols?.length !== 1 ||
    !isListOf(symbols, (symbol) => typeof symbol === 'string')
  )
    return table;
  const symbolsInPaths = new Set(files.map(({ name }) => symbolFromPath(name)));
  return symbolsInPaths.size > 1 ? table : { ...table, symbol: symbols[0] };
}

/** Finds the data files in the inputs, and chooses a reader for each. A file given twice is opened once. */
export async function openInputs(inputs: readonly Input[], options: OpenOptions = {}): Promise<OpenedInputs> {
  checkPassOptions(options);
  const { skip, signal, table = {} } = options;
  checkTableOptions(table);
  check(skip === undefined || typeof skip === 'function', 'skip', 'a function', skip);
  const valid = isListOf(inputs, (input) => typeof input === 'string' || isRowSource(input));
  check(valid, 'inputs', 'an array of paths and row sources', inputs);
  const walker = new FileWalker(skip, signal);
  const found: (DataFile | RowSource)[][] = [];
  for (const input of new Set(inputs))
    found.push(typeof input === 'string' ? await walker.filesAt(input) : [input]);
  const items = found.flat();
  const given = new Map(
    items.flatMap((item) => ('batches' in item ? [] : [[join(item.name), item] as const])),
  );

  const sources: RowSource[] = [];
  const symbologies = new Symbologies(walker.zipped);
  const paths = new Set([...given.values()].map(({ path }) => path));

  const tableOptions = withSelectedSymbol(table, options.symbols, [...given.values()]);

  async function openSingle(file: DataFile, name: LobsterName | undefined): Promise<RowSource> {
    try {
      const source = await detectSource(file, {
        findSymbology: () => symbologies.beside(file),
        options: tableOptions,
      });
      const { identity, path, size } = file;
      const bytes = await estimatedSize(file);
      if (identity === path)
        recipes.set(source.batches, {
          file: { name: file.name, path, size },
          format: source.format,
          bytes,
          table: tableOptions,
        });
      return source;
    } catch (error) {
      // A file of another format may happen to be named like LOBSTER's, whose own files have no header.
      const isLobster = name && error instanceof InputError && !(await hasHeader(file));
      throw isLobster ? missingPartner(file, name) : error;
    }
  }

  /** Returns false unless a file is one of the two of a Binance download, and the other is beside it. */
  async function addBinancePair(file: DataFile): Promise<boolean> {
    const name = parseBinanceName(join(file.name));
    const partner =
      name && (given.get(name.partner) ?? (existsSync(name.partner) && (await locate(name.partner))));
    if (!name || typeof partner !== 'object') return false;
    const [updates, snapshots] = await Promise.all(
      (name.isSnapshots ? [partner, file] : [file, partner]).map(openBinanceTable),
    );
    if (!updates || !snapshots) return false;
    paths.add(partner.path);
    if (walker.isNew(`${updates.file.identity}\0${snapshots.file.identity}`))
      sources.push(binanceSource(updates, snapshots));
    return true;
  }

  async function openFile(file: DataFile): Promise<RowSource | undefined> {
    const name = parseLobsterName(join(file.name));
    const partner = name && (await findPartner(file, name, given));
    if ((await isEmptyArchive(file)) && (!partner || (await isEmptyArchive(partner)))) {
      walker.skip(file.name, EMPTY_DAY);
      return undefined;
    }
    if (!name || !partner) return (await addBinancePair(file)) ? undefined : openSingle(file, name);
    paths.add(partner.path);
    const [messages, books] = name.kind === 'message' ? [file, partner] : [partner, file];
    if (!walker.isNew(`${messages.identity}\0${books.identity}`)) return undefined;
    await checkFileType(messages);
    await checkFileType(books);
    return lobsterSource(messages, books, name);
  }

  for (const item of items) {
    signal?.throwIfAborted();
    const source = 'batches' in item ? item : await openFile(item);
    if (source) sources.push(source);
  }

  if (sources.length === 0) {
    const where = inputs.length > 0 ? ` in ${inputs.join(', ')}` : '';
    const empty = walker.skipped.some(({ reason }) => reason === EMPTY_DAY) ? ', apart from empty ones' : '';
    throw new InputError(
      `There are no order-book files${where}${empty}. Pass DBN, CSV, Parquet, JSON Lines or zip files.`,
    );
  }
  for (const { path } of symbologies.used) paths.add(path);
  const used = new Set(symbologies.used.map(({ name }) => join(name)));
  const skipped = walker.skipped
    .filter(({ name }) => !used.has(join(name)))
    .sort((a, b) => compareText(a.name, b.name));
  return { sources, paths: [...paths].sort(compareText), skipped };
}
