import { type Device, DeviceFault } from '@warpline/cuda-core';
import { rowIndex, whole } from '@warpline/kernel';
import type { PassOptions, Series, Survey } from '@warpline/order-book';
import { type Config, warmupRows } from '../config/schema.ts';
import { UsageError } from '../errors.ts';
import { FeatureSet } from '../features/feature-set.ts';
import { someOf } from '../format.ts';
import { ChunkWriter } from './chunk-writer.ts';
import type { DraftStore } from './draft-store.ts';
import { measureFeedDelays } from './feed-delays.ts';
import { computeTerms, locateFills } from './fills.ts';
import { requireFiniteFeatures } from './finite.ts';
import { computeLabels } from './labels.ts';
import { readAgain } from './second-pass.ts';
import { Snapshots } from './snapshots.ts';

/** The settings that features, labels and fills depend on. */
export type DatasetSettings = Pick<
  Config,
  | 'horizons'
  | 'fee'
  | 'size'
  | 'latency'
  | 'fill'
  | 'data'
  | 'features'
  | 'labels'
  | 'loss'
  | 'forecaster'
  | 'policy'
>;

/**
 * Whether an order fills on the book in force when it arrives, and not on the next row. In a file of samples, the
 * last row before an order says little about the book that the order meets.
 */
export function fillsInForce(series: Series, fill: Config['fill']): boolean {
  return fill === 'auto' ? series.hasEveryEvent : fill === 'in-force';
}

/** How to watch the loading, and what spares it a second pass over the files. */
export interface LoadOptions extends PassOptions {
  /** The drafts of the same survey. They are used up. */
  readonly drafts?: DraftStore;
}

async function readBooks(
  snapshots: Snapshots,
  settings: DatasetSettings,
  { drafts, ...reading }: LoadOptions = {},
): Promise<void> {
  const { device, survey, columns } = snapshots;
  drafts?.flush();
  snapshots.allocate('weights', 'sigmas', 'quotes', 'slippage', 'times', 'fills');
  using writer = new ChunkWriter(snapshots, settings);
  const notes =
    drafts && !drafts.disposed
      ? await drafts.replay(survey, writer, reading.signal)
      : await readAgain(survey, writer, reading);
  drafts?.dispose();
  for (const [series, { days, roundedColumns }] of notes.entries()) {
    snapshots.calendar.add(series, days);
    for (const column of roundedColumns) snapshots.roundedColumns.add(survey.extraColumns[column]);
  }
  snapshots.feedDelays = await measureFeedDelays(survey, columns.times, writer.clocks.exchangeTimes);
  using rules = device.from(
    Uint8Array.from(survey.series, (series) => Number(fillsInForce(series, settings.fill))),
  );
  const { untils, exchangeTimes, exchangeUntils } = writer.clocks;
  locateFills(
    {
      row: rowIndex,
      ends: whole(snapshots.ends),
      inForce: whole(rules),
      times: whole(columns.times),
      untils: whole(untils),
      exchangeTimes: whole(exchangeTimes),
      exchangeUntils: whole(exchangeUntils),
      latency: Math.round(settings.latency * 1e6),
    },
    { fill: columns.fills },
  );
}

/** Fills the columns that depend on the classes of a move and on the policy's interval. It can be called again with others. */
export function addLabels(snapshots: Snapshots, { labels, policy }: DatasetSettings): void {
  const { market, columns } = snapshots;
  computeLabels(snapshots, labels);
  const [sigmas, fills] = [columns.sigmas, columns.fills].map(whole);
  computeTerms(
    { ...market, row: rowIndex, sigmas, fills, interval: policy.interval },
    { terms: columns.terms },
  );
}

/** Reads a survey's data onto a device, and computes its features, labels and fills there. */
export async function loadSnapshots(
  device: Device,
  survey: Survey,
  settings: DatasetSettings,
  featureSet: FeatureSet = FeatureSet.of(settings.features),
  options?: LoadOptions,
): Promise<Snapshots> {
  const snapshots = new Snapshots(
    device,
    survey,
    featureSet,
    settings.horizons,
    warmupRows(settings),
    settings.fee,
  );
  try {
    await readBooks(snapshots, settings, options);
    // The labels take the memory that the writer's clocks have just given back.
    await device.synchronize();
    await requireFiniteFeatures(snapshots);
    snapshots.allocate('labels', 'bins', 'terms');
    addLabels(snapshots, settings);
    await device.synchronize();
    return snapshots;
  } catch (error) {
    snapshots.dispose();
    if (!(error instanceof DeviceFault) || !error.message.includes('(features)')) throw error;
    throw new UsageError(
      `One of the features ${someOf(Object.keys(featureSet.samples))} failed on the data: ${error.message}.\nCheck its indices, its loops and any throw.`,
    );
  }
}
