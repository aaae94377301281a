// Data sets whose every byte is known on the host, and what a batch of them should hold.
import { bytesPerElement, sizeOf } from '@warpline/cuda-core';
import { DataSet } from '@warpline/sampler';
import { expectSame } from '@warpline/testing';

export const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

export function randomBytes(random, count) {
  return Uint8Array.from(random.integers(count, 256));
}

export function filled(device, random, dtype, shape) {
  const tensor = device.tensor(dtype, shape);
  tensor.reinterpret('u8').write(randomBytes(random, sizeOf(shape) * bytesPerElement(dtype)));
  return tensor;
}

/** One field, `row`, that holds each row's index in the whole data set. */
export function numberedRows(device, lengths) {
  const rows = lengths.reduce((sum, length) => sum + length, 0);
  return new DataSet(device, {
    lengths,
    fields: { row: device.from(new Int32Array(rows).map((_, row) => row)) },
  });
}

function sourceRows(reader, part, series, anchor) {
  if (part === 'tables') return [series];
  const first = reader.data.starts[series] + anchor + (part.startsWith('next') ? reader.nextOffset : 0);
  const rows = Array.from({ length: reader.length }, (_, step) => first + step);
  return part === 'window' || part === 'next' ? rows : rows.slice(-1);
}

/** Compares every output, byte for byte, with the rows that the batch's series and anchors name. */
export function expectBatch(reader, batch) {
  const [series, anchors] = [batch.series.readSync(), batch.anchors.readSync()];
  for (const part of ['window', 'next', 'newest', 'nextNewest', 'tables']) {
    for (const [name, output] of Object.entries(batch[part] ?? {})) {
      const field = (part === 'tables' ? reader.data.tables : reader.data.fields)[name];
      const [source, width] = [bytesOf(field.readSync()), field.byteLength / field.shape[0]];
      const expected = new Uint8Array(output.byteLength);
      for (const [window, owner] of series.entries()) {
        const rows = sourceRows(reader, part, owner, Number(anchors[window]));
        for (const [step, row] of rows.entries()) {
          const place =
            reader.layout === 'time-major' ? step * series.length + window : window * rows.length + step;
          expected.set(source.subarray(row * width, (row + 1) * width), place * width);
        }
      }
      expectSame(bytesOf(output.readSync()), expected);
    }
  }
}
