import { type DataFile, signature } from '../../io/file.ts';
import type { RowSource } from '../../rows.ts';
import { decodeDbn } from './dbn.ts';
import { decodeOnThread } from './dbn-thread.ts';

/** Bytes of records from which a second thread saves more time than it takes to start. */
const WORTH_A_THREAD = 128 << 20;
const USUAL_COMPRESSION = 8;

/** A Databento MBP-10 file in DBN, versions 1 to 3. */
export async function dbnSource(file: DataFile): Promise<RowSource> {
  const plain = (await signature(file)).toString('latin1').startsWith('DBN');
  const onDisk = file.identity === file.path;
  const threaded = onDisk && file.size * (plain ? 1 : USUAL_COMPRESSION) >= WORTH_A_THREAD;
  return {
    name: file.name,
    format: 'dbn',
    bytes: file.size,
    batches: () => (threaded ? decodeOnThread(file) : decodeDbn(file)),
  };
}
