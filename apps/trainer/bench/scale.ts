// Writes a large synthetic DBN file, then loads and trains on it as `warpline train` does.
//
//   tsx apps/trainer/bench/scale.ts [--rows 20000000] [--device auto] [--steps 2000] [--file made-before.dbn]

import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { type DeviceChoice, openDevice } from '@warpline/cuda-core';
import { survey, syntheticMarket, writeDbn } from '@warpline/order-book';
import { openDataSet } from '../src/cli/data-set.ts';
import { configSchema } from '../src/config/schema.ts';
import type { MetricsRow } from '../src/train/metrics-row.ts';

const LEAST_ROWS_A_SECOND = 1e6;
const MOST_BYTES_A_SNAPSHOT = 600;
/** The planted signal gives far more than this at the shortest horizon. */
const LEAST_AUC = 0.6;

const { values: flags } = parseArgs({
  options: {
    rows: { type: 'string', default: '20000000' },
    device: { type: 'string', default: 'auto' },
    steps: { type: 'string', default: '2000' },
    file: { type: 'string' },
  },
});

async function timed<Result>(work: () => Promise<Result>): Promise<[Result, number]> {
  const start = performance.now();
  const result = await work();
  return [result, (performance.now() - start) / 1000];
}

const peakHostMebibytes = (): number => Math.round(process.resourceUsage().maxRSS / 1024);

async function measure(file: string, folder: string): Promise<Record<string, string | number>> {
  const config = configSchema.parse({ steps: Number(flags.steps) });
  using device = openDevice(flags.device as DeviceChoice);
  const hostMebibytesBefore = peakHostMebibytes();
  const [found, surveySeconds] = await timed(() => survey([file]));
  const [dataSet, uploadSeconds] = await timed(() => openDataSet(device, found, config));
  const loading = {
    device: device.name,
    rows: found.rows,
    surveySeconds,
    uploadSeconds,
    rowsASecond: Math.round(found.rows / (surveySeconds + uploadSeconds)),
    deviceBytesASnapshot: device.liveBytes / found.snapshots,
    hostMebibytesBefore,
    hostMebibytesLoaded: peakHostMebibytes(),
  };

  console.error(`Loaded ${loading.rowsASecond} rows a second; training`);
  const metrics: MetricsRow[] = [];
  const [{ stepMicroseconds }, trainSeconds] = await timed(() =>
    dataSet.train({
      fold: 0,
      seed: config.seed,
      modelPath: join(folder, 'model.safetensors'),
      checkpointPath: join(folder, 'checkpoint.safetensors'),
      signal: new AbortController().signal,
      onMetrics: async (rows) => void metrics.push(...rows),
    }),
  );
  const validationAuc = Math.max(...metrics.map((row) => row.validationAuc?.[0] ?? 0));
  if (validationAuc < LEAST_AUC) throw new Error(`The planted signal was not found: AUC ${validationAuc}`);
  return {
    ...loading,
    trainSeconds,
    stepMicroseconds,
    validationAuc,
    hostMebibytesTrained: peakHostMebibytes(),
  };
}

const folder = await mkdtemp(join(tmpdir(), 'warpline-scale-'));
try {
  const file = flags.file ?? join(folder, 'market.dbn');
  if (!flags.file) await writeDbn(file, syntheticMarket({ kind: 'planted', rows: Number(flags.rows) }));
  const figures = await measure(file, folder);
  const targetsMet =
    Number(figures.rowsASecond) >= LEAST_ROWS_A_SECOND &&
    Number(figures.deviceBytesASnapshot) <= MOST_BYTES_A_SNAPSHOT;
  console.log(JSON.stringify({ ...figures, targetsMet }, null, 2));
} finally {
  await rm(folder, { recursive: true });
}
