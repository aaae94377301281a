// Writes a large synthetic DBN file, then loads and trains on it as `warpline train` does.
//
//   tsx apps/trainer/bench/scale.ts [--rows 20000000] [--device auto] [--steps 2000] [--file made-before.dbn]

import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { type DeviceChoice, openDevice } from '@warpline/cuda-core';
import { survey, syntheticMarket, writeDbn } from '@warpline/order-book';
import { configSchema } from '../src/config/schema.ts';
import { loadSnapshots } from '../src/dataset/load.ts';
import { Fold } from '../src/train/fold.ts';
import type { MetricsRow } from '../src/train/metrics-row.ts';
import { trainTrial } from '../src/train/trial.ts';

/** The planted signal gives far more than this at the shortest horizon. */
const MIN_AUC = 0.6;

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
  const [snapshots, uploadSeconds] = await timed(() => loadSnapshots(device, found, config));
  const loading = {
    device: device.name,
    rows: found.rows,
    surveySeconds,
    uploadSeconds,
    rowsPerSecond: Math.round(found.rows / (surveySeconds + uploadSeconds)),
    deviceBytesPerSnapshot: device.liveBytes / found.snapshots,
    hostMebibytesBefore,
    hostMebibytesLoaded: peakHostMebibytes(),
  };

  console.error(`Loaded ${loading.rowsPerSecond} rows per second; training`);
  const metrics: MetricsRow[] = [];
  const [{ stepMicroseconds }, trainSeconds] = await timed(async () =>
    trainTrial(snapshots, await Fold.fit(snapshots, 0, config), {
      config,
      seed: config.seed,
      modelPath: join(folder, 'model.safetensors'),
      checkpointPath: join(folder, 'checkpoint.safetensors'),
      signal: new AbortController().signal,
      onMetrics: async (rows) => void metrics.push(...rows),
    }),
  );
  const validationAuc = Math.max(...metrics.map((row) => row.validationAuc?.[0] ?? 0));
  if (validationAuc < MIN_AUC) throw new Error(`The planted signal was not found: AUC ${validationAuc}`);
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
  console.log(JSON.stringify(figures, null, 2));
} finally {
  await rm(folder, { recursive: true });
}
