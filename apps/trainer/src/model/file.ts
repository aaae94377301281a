import { type Device, loadState, readStateHeader, StateFileError, saveState } from '@warpline/cuda-core';
import { z } from 'zod';
import { migrateSettings } from '../config/released.ts';
import { type Config, configSchema } from '../config/schema.ts';
import type { Split } from '../dataset/splits.ts';
import { UsageError } from '../errors.ts';
import { chosenFeatures } from '../features/selection.ts';
import type { FeatureSamples } from '../features/user-features.ts';
import { Weights } from './weights.ts';

/** The key in a file's metadata that makes it a model. It changes with the format. */
const MODEL_KEY = 'model.2';

/** The forecaster learns first, beside a Q-network. Then it is frozen, and the policy learns alone. */
export type Phase = 'forecaster' | 'policy';

const time = z.string().regex(/^\d+$/).transform(BigInt);
const range = z.object({ from: time, to: time });

const description = z.object({
  config: configSchema,
  fold: z.int(),
  seed: z.int().min(0),
  split: z.object({ train: range, validation: range, test: range }),
  fingerprint: z.string(),
  chosenSteps: z.object({ forecaster: z.int(), policy: z.int() }),
});

/** How to read each format's description. In format 1, a model traded only if it had passed a test on validation rows. */
const FORMATS = {
  [MODEL_KEY]: description
    .extend({
      flat: z.boolean(),
      userFeatures: z.record(
        z.string(),
        z.object({ values: z.array(z.number().nullable()), textSha256: z.string() }),
      ),
    })
    .transform((info) => ({ ...info, format: 2 as const })),
  'model.1': description
    .extend({ config: z.preprocess(migrateSettings, configSchema), gate: z.object({ trades: z.boolean() }) })
    .transform(({ gate, ...info }) => ({
      ...info,
      flat: !gate.trades,
      userFeatures: {},
      format: 1 as const,
    })),
};

/** What a model file says of itself, beside its weights and scaling. */
export interface ModelInfo {
  readonly format: 1 | 2;
  readonly config: Config;
  /** By these a definition is known again. */
  readonly userFeatures: FeatureSamples;
  readonly fold: number;
  readonly seed: number;
  readonly split: Split;
  /** The survey's fingerprint of the data that it was trained on. */
  readonly fingerprint: string;
  readonly weightsSha256: string;
  /** The steps whose weights were kept, numbered as in the metrics. */
  readonly chosenSteps: Readonly<Record<Phase, number>>;
  /** Whether `predict` ignores its policy and holds no position: it diverged, or was saved so in format 1. */
  readonly flat: boolean;
}

/** Writes a model file: safetensors, with its settings, the names of its inputs and its history as JSON in the metadata. */
export async function saveModel(
  path: string,
  weights: Weights,
  info: Omit<ModelInfo, 'format' | 'weightsSha256'>,
): Promise<void> {
  const features = chosenFeatures(info.config.features).map(({ name }) => name);
  const json = JSON.stringify({ ...info, features }, (_, value) =>
    typeof value === 'bigint' ? `${value}` : value,
  );
  await saveState(path, weights, { metadata: { [MODEL_KEY]: json } });
}

/** Runs a read of a model file. A file that cannot be used is the user's to replace. */
async function readingModel<Result>(read: () => Promise<Result>): Promise<Result> {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof StateFileError)) throw error;
    throw new UsageError(`${error.message}.\nGive a model file from the folder of a run.`);
  }
}

/** Loads a model file's weights onto a device. */
export async function loadWeights(
  device: Device,
  path: string,
  { config, seed }: ModelInfo,
): Promise<Weights> {
  const weights = new Weights(device, config, seed);
  try {
    await readingModel(() => loadState(path, weights));
    return weights;
  } catch (error) {
    weights.dispose();
    throw error;
  }
}

/** What a model file says of itself. It needs no device. */
export function readModelInfo(path: string): Promise<ModelInfo> {
  return readingModel(async () => {
    const { metadata, sha256 } = await readStateHeader(path);
    try {
      const key = MODEL_KEY in metadata ? MODEL_KEY : 'model.1';
      return { ...FORMATS[key].parse(JSON.parse(metadata[key])), weightsSha256: sha256 };
    } catch {
      throw new StateFileError(
        `Cannot read ${path}: it is not a model, or a later version of Warpline wrote it`,
      );
    }
  });
}
