import { existsSync } from 'node:fs';
import { loadState, StateFileError, saveState } from '@warpline/cuda-core';
import { UsageError } from '../errors.ts';
import type { Agent } from './agent.ts';
import type { TrialProgress } from './schedule.ts';

/** The key in a file's metadata that makes it a checkpoint. It changes with the format. */
const CHECKPOINT_KEY = 'checkpoint.2';
/** Format 1 holds the same things, but its best score was taken on other rows and with other fills. */
const FORMAT_1_KEY = 'checkpoint.1';

/** What a checkpoint says beside the agent's tensors. */
export interface Checkpoint {
  readonly progress: TrialProgress;
  /** Whether its best score must be taken again before a new score is compared with it. */
  readonly staleScore: boolean;
}

/** Replaces a checkpoint, whole or not at all. */
export async function saveCheckpoint(path: string, agent: Agent, progress: TrialProgress): Promise<void> {
  await saveState(path, agent, { metadata: { [CHECKPOINT_KEY]: JSON.stringify(progress) } });
}

/** Puts an agent back as a checkpoint has it, and says how far it had come. Undefined if there is no such file. */
export async function loadCheckpoint(path: string, agent: Agent): Promise<Checkpoint | undefined> {
  if (!existsSync(path)) return undefined;
  try {
    const { metadata } = await loadState(path, agent);
    const key = [CHECKPOINT_KEY, FORMAT_1_KEY].find((each) => each in metadata);
    if (key) return { progress: JSON.parse(metadata[key]), staleScore: key === FORMAT_1_KEY };
    throw new StateFileError(
      `Cannot load ${path}: it is not a checkpoint, or a later version of Warpline wrote it`,
    );
  } catch (error) {
    if (!(error instanceof StateFileError)) throw error;
    throw new UsageError(`${error.message}.\nDelete it and resume, and that trial starts again.`);
  }
}
