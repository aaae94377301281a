// Estimates the memory that a command needs, so that what cannot fit is refused before anything is loaded.
import type { Device } from '@warpline/cuda-core';
import type { Survey } from '@warpline/order-book';
import type { Config } from '../config/schema.ts';
import { flatten } from '../config/table.ts';
import { pieceRows } from '../dataset/chunk-writer.ts';
import { bytesPerSnapshot, LABEL_GROUPS } from '../dataset/snapshots.ts';
import { UsageError } from '../errors.ts';
import { RUN_ROWS } from '../evaluate/importance.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { recurrenceBytes } from '../features/recurrences.ts';
import { featureCount } from '../features/selection.ts';
import { count, list } from '../format.ts';
import { headCount, type ModelSettings, POSITIONS, stateWidth } from '../model/networks.ts';
import { passDecisions } from '../model/policy-runner.ts';
import { passRows } from '../model/predictor.ts';
import { RANKING_BYTES } from '../stats/ranking.ts';

/** Kernels number the elements of a column in 32 bits, and `slippage` has four for each snapshot. */
const MAX_SNAPSHOTS = 2 ** 29 - 1;
/** The longest row that top-k sorts. A ranking has an element for each scored row and horizon. */
const MAX_RANKED = 2e9;
/** The moves, those between fills, a trial's forecasts, and the mean of the trials'. */
const SCORED_MATRICES = 4;
/** Staging, scratch memory and the run time's own heap, whose sizes no setting changes. */
const FIXED_BYTES = 128 * 2 ** 20;
/** The live, averaged and chosen weights, their gradients, AdamW's moments and partial sums. */
const WEIGHT_COPIES = 24;
/** With a layer this large, a GPU may keep a packed copy of each activation. */
const PACKED_LAYER_WEIGHTS = 2 ** 15;
const SELECT_LESS = 'Select less with --symbol, --from and --to';

type MemorySettings = ModelSettings & Pick<Config, 'replay' | 'baseline' | 'validation' | 'split' | 'folds'>;

/** Whether a command trains a model, scores one, or only runs one. */
export type Task = 'train' | 'evaluate' | 'predict';

type Kind = Pick<Device, 'kind'>;

/** One use of memory, with the settings that its size grows with. */
interface Need {
  readonly floats: number;
  readonly keys: readonly string[];
}

function needsOf(settings: MemorySettings, task: Task, device: Kind): Need[] {
  const rows = passRows(device, settings.forecaster);
  const { forecaster, policy, replay, baseline, horizons } = settings;
  const { batch, window, width, hidden } = forecaster;
  const [state, features] = [stateWidth(settings), featureCount(settings)];
  const layers = ['forecaster.width', 'forecaster.hidden'];
  const copiesFor = (layerWeights: number): number =>
    device.kind === 'cuda' && layerWeights >= PACKED_LAYER_WEIGHTS ? 2 : 1;
  const largestLayer = width * Math.max(features, hidden, headCount(settings));
  const perRow = copiesFor(largestLayer) * (features + 3 * width + 2 * hidden + headCount(settings));
  const perDecision = copiesFor(state * policy.hidden) * (2 * state + 3 * policy.hidden);
  // A policy that is only asked keeps no gradients.
  const perChoice = copiesFor(state * policy.hidden) * (state + policy.hidden);
  const weights = width * (features + window + 2 * hidden + headCount(settings)) + state * policy.hidden;
  // Forecasts take two passes. Permuting features takes one of short runs, and two copies of its input.
  const permuted = Math.ceil(settings.validation.importanceRows / RUN_ROWS) * (RUN_ROWS + window);
  const passes = Math.max(2 * (rows + 2 * window) * perRow, permuted * (perRow + 2 * features));
  const predicting = [
    { floats: WEIGHT_COPIES * weights, keys: [...layers, 'policy.hidden'] },
    { floats: passes, keys: layers },
    {
      floats: passDecisions(device, forecaster) * POSITIONS * perChoice,
      keys: ['forecaster.width', 'policy.hidden'],
    },
  ];
  if (task !== 'train') return predicting;
  const labels = LABEL_GROUPS.size[1] * horizons.length;
  return [
    ...predicting,
    {
      floats: batch * window * (3 * perRow + labels),
      keys: ['forecaster.window', 'forecaster.batch', ...layers],
    },
    { floats: batch * (perDecision + 4 * perRow), keys: ['forecaster.batch', 'policy.hidden'] },
    { floats: replay.capacity * (2 * state + 8), keys: ['replay.capacity', 'forecaster.width'] },
    { floats: 2 * replay.batch * perDecision, keys: ['replay.batch', 'policy.hidden'] },
    { floats: baseline.batch * (features + labels), keys: ['baseline.batch'] },
  ];
}

/** A little over the bytes that a model needs, apart from the data. */
export function modelBytes(settings: MemorySettings, task: Task, device: Kind): number {
  return needsOf(settings, task, device).reduce((bytes, { floats }) => bytes + 4 * floats, FIXED_BYTES);
}

/** Names the settings behind the largest use of memory, with their values. */
function remedyForSettings(settings: MemorySettings, task: Task, device: Kind): string {
  if (task !== 'train') return 'Use a device with more memory';
  const [{ keys }] = needsOf(settings, task, device).sort((a, b) => b.floats - a.floats);
  const values = flatten(settings);
  return `Lower one of ${list(keys.map((key) => `${key} (${count(Number(values.get(key)))})`))}`;
}

const gibibytes = (bytes: number): string => `${(bytes / 2 ** 30).toFixed(2)} GiB`;

function requireFree(device: Device, subject: string, bytes: number, remedy: string): void {
  const { free } = device.memory();
  if (bytes <= free) return;
  throw new UsageError(
    `Too large for ${device.id}: ${subject} need ${gibibytes(bytes)}, and ${gibibytes(free)} is free.\n${remedy}.`,
  );
}

/** Throws a `UsageError` unless a model with these settings fits on the device. It needs no data. */
export function requireRoomForModel(device: Device, settings: MemorySettings, task: Task): void {
  requireFree(
    device,
    "the model's settings",
    modelBytes(settings, task, device),
    remedyForSettings(settings, task, device),
  );
}

/** The most rows that are scored at once. Which share of the snapshots some days hold is not known until they are loaded. */
function scoredRows({ snapshots }: Survey, { split, folds }: MemorySettings, task: Task): number {
  if (task === 'predict') return 0;
  return task === 'train' && split.testDays === undefined ? (snapshots * split.test) / folds : snapshots;
}

/** The memory that scoring them takes. */
export function scoringBytes(survey: Survey, settings: MemorySettings, task: Task): number {
  return (
    scoredRows(survey, settings, task) * settings.horizons.length * (RANKING_BYTES + 4 * SCORED_MATRICES)
  );
}

type DataSize = [
  device: Device,
  survey: Survey,
  featureSet: FeatureSet,
  settings: MemorySettings,
  task: Task,
];

function dataBytes(...[device, survey, featureSet, settings, task]: DataSize): number {
  const { length: horizons } = settings.horizons;
  const working = recurrenceBytes(
    featureSet.kernels.skips.length,
    survey.series.length,
    pieceRows(device, survey),
  );
  const scoring = scoringBytes(survey, settings, task);
  return survey.snapshots * bytesPerSnapshot(featureSet, horizons) + Math.max(working, scoring);
}

/** Whether the data and the model fit on the device together. */
export function hasRoom(...size: DataSize): boolean {
  const [device, , , settings, task] = size;
  return dataBytes(...size) + modelBytes(settings, task, device) <= device.memory().free;
}

/** Throws a `UsageError` unless they do, and the data is within the limits. */
export function requireRoom(...size: DataSize): void {
  const [device, survey, , settings, task] = size;
  const snapshots = `${count(survey.snapshots)} snapshots`;
  const [data, model] = [dataBytes(...size), modelBytes(settings, task, device)];
  const remedy = data > model ? SELECT_LESS : remedyForSettings(settings, task, device);
  requireFree(device, `${snapshots} and the model`, data + model, remedy);
  const scoredShare = scoredRows(survey, settings, task) / survey.snapshots;
  const limit = Math.min(MAX_SNAPSHOTS, Math.floor(MAX_RANKED / (scoredShare * settings.horizons.length)));
  if (survey.snapshots > limit) {
    throw new UsageError(`${snapshots} are over the limit of ${count(limit)}.\n${SELECT_LESS}.`);
  }
}
