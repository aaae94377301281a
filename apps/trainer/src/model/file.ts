import { readStateHeader, StateFileError, saveState } from '@warpline/cuda-core';
import { z } from 'zod';
import { type Config, configSchema } from '../config/schema.ts';
import type { Split } from '../dataset/splits.ts';
import { UsageError } from '../errors.ts';
import type { Gate } from '../stats/pnl.ts';
import type { Phase } from '../train/schedule.ts';
import type { Weights } from './weights.ts';

/** The key in a file's metadata that makes it a model. It changes with the format. */
const MODEL_KEY = 'model.1';

const time = z.string().regex(/^\d+$/).transform(BigInt);
const range = z.object({ from: time, to: time });

const description = z.object({
  config: configSchema,
  fold: z.int(),
  seed: z.int().min(0),
  split: z.object({ train: range, validation: range, test: range }),
  fingerprint: z.string(),
  chosenSteps: z.object({ forecaster: z.int(), policy: z.int() }),
  gate: z.object({ trades: z.boolean(), net: z.number(), deviation: z.number().nullable(), blocks: z.int() }),
});

/** What a model file says of itself, beside its weights and scaling. */
export interface ModelInfo {
  readonly config: Config;
  readonly fold: number;
  readonly seed: number;
  readonly split: Split;
  /** The survey's fingerprint of the data that it was trained on. */
  readonly fingerprint: string;
  readonly weightsSha256: string;
  /** The steps whose weights were kept, numbered as in the metrics. */
  readonly chosenSteps: Readonly<Record<Phase, number>>;
  readonly gate: Gate;
}

/** Writes a model file: safetensors, with its settings and its history as JSON in the metadata. */
export async function saveModel(
  path: string,
  weights: Weights,
  info: Omit<ModelInfo, 'weightsSha256'>,
): Promise<void> {
  const json = JSON.stringify(info, (_, value) => (typeof value === 'bigint' ? `${value}` : value));
  await saveState(path, weights, { metadata: { [MODEL_KEY]: json } });
}

/** Runs a read of a model file. A file that cannot be used is the user's to replace. */
export async function readingModel<Result>(read: () => Promise<Result>): Promise<Result> {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof StateFileError)) throw error;
    throw new UsageError(`${error.message}.\nGive a model file from the folder of a run.`);
  }
}

/** What a model file says of itself. It needs no device. */
export function readModelInfo(path: string): Promise<ModelInfo> {
  return readingModel(async () => {
    const { metadata, sha256 } = await readStateHeader(path);
    try {
      return { ...description.parse(JSON.parse(metadata[MODEL_KEY])), weightsSha256: sha256 };
    } catch {
      throw new StateFileError(`Cannot read ${path}: it is not a model of this version of Warpline`);
    }
  });
}
