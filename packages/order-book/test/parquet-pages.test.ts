import { survey } from '@warpline/order-book';
import { seeded } from '@warpline/testing';
import { parquetMetadata } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { ByteWriter, parquetWriteBuffer } from 'hyparquet-writer';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { expect, test } from 'vitest';
import { text } from './support/market.ts';
import { fileOf } from './support/read.ts';
import { OPEN } from './support/records.ts';

/** Rewrites an uncompressed file with version 1 pages, which pandas writes and the test's writer cannot. */
function withVersion1Pages(file) {
  const metadata = parquetMetadata(file);
  const writer = new ByteWriter();
  writer.appendBytes(Buffer.from('PAR1'));
  for (const { meta_data: chunk } of metadata.row_groups.flatMap(({ columns }) => columns)) {
    const reader = {
      view: new DataView(file),
      offset: Number(chunk.dictionary_page_offset ?? chunk.data_page_offset),
    };
    const [start, end] = [writer.offset, reader.offset + Number(chunk.total_compressed_size)];
    while (reader.offset < end) {
      const { data_page_header_v2: page, ...header } = parquetHeader(reader);
      const body = new Uint8Array(file, reader.offset, header.compressed_page_size);
      reader.offset += body.length;
      const levels = page?.definition_levels_byte_length;
      const size = body.length + (levels ? 4 : 0);
      const data_page_header = {
        ...page,
        definition_level_encoding: 'RLE',
        repetition_level_encoding: 'RLE',
      };
      writePageHeader(
        writer,
        page
          ? { type: 'DATA_PAGE', compressed_page_size: size, uncompressed_page_size: size, data_page_header }
          : header,
      );
      if (levels) writer.appendUint32(levels);
      writer.appendBytes(body);
    }
    chunk.dictionary_page_offset = undefined;
    chunk.data_page_offset = BigInt(start);
    chunk.total_compressed_size = chunk.total_uncompressed_size = BigInt(writer.offset - start);
  }
  writeMetadata(writer, metadata);
  writer.appendBytes(Buffer.from('PAR1'));
  return writer.getBuffer();
}

test.each([1, 2])('dictionaries in version %i pages read like CSV', async (version) => {
  const random = seeded(version);
  const rows = Array.from({ length: 5000 }, (_, row) => {
    const isEmpty = (row > 1000 && row < 2500) || (row > 4400 && random.below(3) === 0);
    return {
      time: OPEN + BigInt(row * 1001),
      symbol: row % 900 < 500 ? 'AA' : 'BB',
      bid1: 50,
      bid_size1: BigInt(1 + random.below(600)),
      ask1: 51 + (row >> 10),
      ask_size1: 7n,
      bid2: isEmpty ? null : 49 - random.below(5),
      // Only the dictionaries of the later row groups have a size that is too large to be narrowed.
      bid_size2: isEmpty ? null : BigInt(1 + random.below(3)) << (row > 3000 ? 33n : 0n),
      ask2: 60,
      ask_size2: 1n,
    };
  });
  const names = Object.keys(rows[0]);
  const columnData = names.map((name) => ({
    name,
    type: { bigint: 'INT64', number: 'DOUBLE', string: 'STRING' }[typeof rows[0][name]],
    data: rows.map((row) => row[name]),
    nullable: name !== 'ask1',
    encoding: 'RLE_DICTIONARY',
  }));
  const file = parquetWriteBuffer({
    columnData,
    codec: 'UNCOMPRESSED',
    statistics: false,
    rowGroupSize: 3000,
    pageSize: 5000,
  });
  const csv = text([names, ...rows.map((row) => Object.values(row).map((cell) => `${cell ?? ''}`))]);
  const data = await survey([fileOf(Buffer.from(version === 1 ? withVersion1Pages(file) : file))]);
  expect(data).toMatchObject({
    snapshots: rows.length,
    fingerprint: (await survey([fileOf(csv)])).fingerprint,
  });
});
