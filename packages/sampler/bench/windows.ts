import { type Device, type DType, Random, type Tensor } from '@warpline/cuda-core';
import {
  type Batch,
  DataSet,
  type Fields,
  type SamplerOptions,
  type Selection,
  WindowSampler,
} from '@warpline/sampler';
import { expectSame, type Prepared, type Workload } from '@warpline/testing/bench';

const floats = (width: number): { dtype: DType; shape: number[] } => ({ dtype: 'f32', shape: [width] });

// The fields of a 216-byte order-book record, and 15 labels.
const BOOK: Fields = {
  bidPrice: floats(10),
  askPrice: floats(10),
  bidSize: floats(10),
  askSize: floats(10),
  mid: { dtype: 'f32' },
  spread: { dtype: 'f32' },
  flags: { dtype: 'u32' },
  time: { dtype: 'u64' },
  sequence: { dtype: 'u64' },
  regime: floats(6),
  labels: floats(15),
};
const UNALIGNED: Fields = {
  ...BOOK,
  mid: { dtype: 'u8', shape: [3] },
  spread: { dtype: 'f16', shape: [3] },
  regime: floats(7),
  bidPrice: floats(9),
};
const TRAINING: Fields = {
  features: floats(64),
  labels: floats(15),
  weight: { dtype: 'f32' },
  market: floats(4),
};

interface Case {
  readonly size: number;
  readonly rows?: number;
  /** The CPU gets a smaller data set by default, which fits in a laptop's memory. */
  readonly cpuRows?: number;
  readonly series?: number;
  readonly fields?: Fields;
  readonly options?: Partial<SamplerOptions>;
  readonly selection?: Selection;
}

const bytesOf = (tensor: Tensor): Uint8Array => new Uint8Array(tensor.readSync().buffer);

function randomData(device: Device, rows: number, series: number, fields: Fields): DataSet {
  const lengths = Array.from({ length: series }, (_, index) => Math.floor((rows + index) / series));
  const data = new DataSet(device, { lengths, fields });
  using random = new Random(device, 1);
  for (const field of Object.values(data.fields)) {
    const bytes = field.reshape([field.size]).reinterpret('u8');
    random.bits(bytes.rows(0, bytes.size - (bytes.size % 4)).reinterpret('u32'));
  }
  return data;
}

// Compares the batch's first, middle and last windows with the data set's own rows.
function checkBatch(sampler: WindowSampler, batch: Batch & { series: Tensor; anchors: Tensor }): void {
  const { data, length, nextOffset, layout } = sampler;
  const [series, anchors] = [batch.series.readSync(), batch.anchors.readSync()];
  const size = series.length;
  for (const [outputs, offset] of [
    [batch.window, 0],
    [batch.next, nextOffset],
  ] as const) {
    for (const [name, output] of Object.entries(outputs as Record<string, Tensor>)) {
      const rows = output.reshape([size * length, output.size / size / length]);
      for (const window of [0, size >> 1, size - 1]) {
        for (const step of [0, length - 1]) {
          const from = data.starts[Number(series[window])] + Number(anchors[window]) + offset + step;
          const to = layout === 'time-major' ? step * size + window : window * length + step;
          expectSame(bytesOf(rows.rows(to, to + 1)), bytesOf(data.fields[name].rows(from, from + 1)));
        }
      }
    }
  }
}

export function windows({
  size,
  rows = 2 ** 24,
  cpuRows = rows / 16,
  series = 1,
  fields = BOOK,
  options,
  selection,
}: Case): (device: Device) => Prepared {
  return (device): Prepared => {
    const data = randomData(device, device.kind === 'cpu' ? cpuRows : rows, series, fields);
    const sampler = new WindowSampler(data, { length: 32, ...options });
    const parts = selection ?? { window: Object.keys(fields), next: Object.keys(fields) };
    const batch = sampler.createBatch(size, parts as { window: string[]; next: string[] });
    const rowBytes = (names: readonly string[] = []): number =>
      names.reduce((sum, name) => sum + data.fields[name].byteLength / data.rows, 0);
    const { length, nextOffset } = sampler;
    return {
      run: () => sampler.sample(batch),
      check: () => {
        sampler.sample(batch);
        checkBatch(sampler, batch);
      },
      bytes: size * (2 * length * rowBytes(parts.window) + (length + nextOffset) * rowBytes(parts.next)),
    };
  };
}

/** The benchmarks of `WindowSampler.sample`. */
export const workloads: Workload[] = [
  {
    id: 'windows/256',
    title: 'sampler: 256 windows of 32 rows and their next windows, 11 fields of 272 bytes, 2^24 rows',
    prepare: windows({ size: 256 }),
  },
  {
    id: 'windows/16384',
    title: 'sampler: 16,384 windows of 32 rows and their next windows, 2^24 rows',
    gpuOnly: true,
    prepare: windows({ size: 16_384 }),
  },
  {
    id: 'windows/time-major',
    title: 'sampler: 256 windows, time-major',
    hardCaseOf: 'windows/256',
    prepare: windows({ size: 256, options: { layout: 'time-major' } }),
  },
  {
    id: 'windows/odd',
    title: 'sampler: 257 windows of 33 rows, with unaligned fields',
    hardCaseOf: 'windows/256',
    prepare: windows({ size: 257, fields: UNALIGNED, options: { length: 33 } }),
  },
  {
    id: 'windows/many-series',
    title: 'sampler: 256 windows from 10,000 series',
    hardCaseOf: 'windows/256',
    prepare: windows({ size: 256, series: 10_000 }),
  },
  {
    id: 'windows/ten-times-batch',
    title: 'sampler: 2,560 windows of 32 rows',
    tenTimes: 'windows/256',
    prepare: windows({ size: 2560 }),
  },
  {
    id: 'windows/ten-times-rows',
    title: 'sampler: 256 windows from 10 × 2^24 rows',
    tenTimes: 'windows/256',
    gpuOnly: true,
    prepare: windows({ size: 256, rows: 10 * 2 ** 24 }),
  },
  {
    id: 'windows/training',
    title: "sampler: a training step's 256 windows of 64 features with their next window, labels, weights",
    prepare: windows({
      size: 256,
      rows: 2 ** 20,
      fields: TRAINING,
      options: { nextOffset: 10 },
      selection: { window: ['features', 'labels', 'weight'], next: ['features'], newest: ['market'] },
    }),
  },
];
