// Internal or protected.
export const leftOut = ['DataSet.expectLive', 'WindowReader.encodeBatch', 'WindowReader.expectLive'];

export async function windows({ use, device, library }) {
  const data = use(library.DataSet, device, {
    lengths: [30, 2, 28],
    fields: { features: device.tensor('f32', [60, 4]), time: { dtype: 'u64' } },
    tables: { rates: device.tensor('f32', [3, 2]) },
  });
  use(data, 'writeColumns', { time: new BigUint64Array(5) }, { series: 2, row: 1 });
  const sampler = use(library.WindowSampler, data, {
    length: 5,
    nextOffset: 2,
    lookahead: 1,
    layout: 'time-major',
    weighting: 'series',
    ranges: [{ series: 0, from: 1, to: 25 }],
    maxRanges: 4,
    seed: 1,
    scaling: { features: { shift: device.tensor('f32', [4]), scale: device.tensor('f32', [4]), clip: 5 } },
  });
  const batch = use(sampler, 'createBatch', 3, {
    window: ['features', 'time'],
    next: ['features'],
    newest: ['time'],
    nextNewest: ['features'],
    tables: ['rates'],
  });
  const { series, anchors, window, next, newest, nextNewest, tables } = batch;
  use(sampler, 'sample', { series, anchors, window, next, newest, nextNewest, tables });
  use(sampler, 'setRanges', [{ series: 2, from: 0, to: 20 }, { series: 0 }]);
  use(sampler, 'sample', batch);
  use(sampler, 'gather', { series, anchors, window, tables });
  await use(sampler, 'coverage');
  use(sampler, 'state');
  use(sampler, 'settings');
}

export function records({ use, device, library }) {
  const data = use(library.DataSet, device, {
    lengths: Int32Array.of(10),
    fields: { prices: { dtype: 'f32', shape: [3], offset: 0 }, flag: { dtype: 'u8', offset: 13 } },
    recordBytes: 16,
  });
  use(data, 'writeRecords', new Uint8Array(64), { row: 2 });
  const reader = use(library.WindowReader, data, { length: 3, nextOffset: 0 });
  reader.gather(use(reader, 'createBatch', 2, { window: ['prices', 'flag'] }));
}
