import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { check, isListOf } from '../arguments.ts';
import { InputError } from '../errors.ts';
import { checkFileType, detectSource } from '../formats/detect.ts';
import { lobsterSource } from '../formats/lobster.ts';
import { type LobsterName, parseLobsterName } from '../formats/lobster-files.ts';
import { type DataFile, isEmptyArchive } from '../io/file.ts';
import { type Input, isRowSource, type RowSource } from '../rows.ts';
import { checkPassOptions } from './pass.ts';
import { Symbologies } from './symbologies.ts';
import { compareText, FileWalker, locate, type SkipEntry, type SkippedFile } from './walk.ts';

/** How to search for files. */
export interface OpenOptions {
  /** Asked about each file and folder found inside a folder. Its answer is the reason listed in `skipped`. */
  skip?: SkipEntry;
  /** Stops the search, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Tardis serves an empty gzip for a day with no data. */
const EMPTY_DAY = 'an empty archive, for a period with no data';

/** The row sources found in the inputs. */
export interface OpenedInputs {
  /** In the order given, with a folder's files sorted by name. A LOBSTER pair is one source. */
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

/** Finds the data files in the inputs, and chooses a reader for each. A file given twice is opened once. */
export async function openInputs(inputs: readonly Input[], options: OpenOptions = {}): Promise<OpenedInputs> {
  checkPassOptions(options);
  const { skip, signal } = options;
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

  async function openFile(file: DataFile): Promise<RowSource | undefined> {
    const name = parseLobsterName(join(file.name));
    const partner = name && (await findPartner(file, name, given));
    if ((await isEmptyArchive(file)) && (!partner || (await isEmptyArchive(partner)))) {
      walker.skip(file.name, EMPTY_DAY);
      return undefined;
    }
    if (!name || !partner) {
      // A file of another format may happen to be named like LOBSTER's.
      return detectSource(file, () => symbologies.beside(file)).catch((error) => {
        throw name && error instanceof InputError ? missingPartner(file, name) : error;
      });
    }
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
      `There are no order-book files${where}${empty}. Pass DBN, CSV, JSON Lines or zip files.`,
    );
  }
  for (const { path } of symbologies.used) paths.add(path);
  const used = new Set(symbologies.used.map(({ name }) => join(name)));
  const skipped = walker.skipped
    .filter(({ name }) => !used.has(join(name)))
    .sort((a, b) => compareText(a.name, b.name));
  return { sources, paths: [...paths].sort(compareText), skipped };
}
