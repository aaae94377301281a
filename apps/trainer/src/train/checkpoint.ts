import { existsSync } from 'node:fs';
import { loadState, StateFileError, saveState } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import type { Agent } from './agent.ts';
import type { TrialProgress } from './schedule.ts';

/** The key in a file's metadata that makes it a checkpoint. It changes with the format. */
const CHECKPOINT_KEY = 'checkpoint.1';

/** Replaces a checkpoint, whole or not at all. */
export async function saveCheckpoint(path: string, agent: Agent, progress: TrialProgress): Promise<void> {
  await saveState(path, agent, { metadata: { [CHECKPOINT_KEY]: JSON.stringify(progress) } });
}

/** Puts an agent back as a checkpoint has it, and says how far it had come. Undefined if there is no such file. */
export async function loadCheckpoint(path: string, agent: Agent): Promise<TrialProgress | undefined> {
  if (!existsSync(path)) return undefined;
  try {
    const { metadata } = await loadState(path, agent);
    if (CHECKPOINT_KEY in metadata) return JSON.parse(metadata[CHECKPOINT_KEY]);
    throw new StateFileError(`Cannot load ${path}: it is not a checkpoint of this version of Warpline`);
  } catch (error) {
    if (!(error instanceof StateFileError)) throw error;
    throw new UsageError(`${error.message}.\nDelete it and resume, and that trial starts again.`);
  }
}
