import type { Device } from '@warpline/cuda-core';
import type { Setting } from '../config/grid.ts';
import type { Config } from '../config/schema.ts';
import { addLabels } from '../dataset/load.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { FeatureSet } from '../features/feature-set.ts';
import type { UserFeatures } from '../features/user-features.ts';
import { DataInput } from './data-input.ts';
import type { Session } from './session.ts';

/** The scaling's limit is applied as windows are read. All else about the features is computed while they are loaded. */
const featuresKey = ({ features: { clip, ...features } }: Config): string => JSON.stringify(features);
const loadingKey = (config: Config): string =>
  JSON.stringify([featuresKey(config), config.loss.trending, config.loss.ranging, config.loss.volatile]);
const labellingKey = ({ labels, policy }: Config): string =>
  JSON.stringify([labels.returnBins, labels.binsPerUnit, policy.interval]);

function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

/** Groups the settings that can share their snapshots. Groups that differ only in their labels follow each other. */
export function groupByData(settings: readonly Setting[]): Setting[][] {
  return groupBy(settings, ({ config }) => loadingKey(config)).flatMap((group) =>
    groupBy(group, ({ config }) => labellingKey(config)),
  );
}

/** A sweep's data. It is loaded once, and again only for a setting that needs other features. */
export class SweepData implements Disposable {
  readonly #featureSets = new Map<string, FeatureSet>();
  #input: DataInput;
  #extraColumns: string;
  #loaded: { snapshots: Snapshots; config: Config } | undefined;

  /** It checks every setting's features, and starts to read the files for the first. */
  constructor(
    settings: readonly Setting[],
    user: UserFeatures | undefined,
    private readonly session: Session,
  ) {
    for (const [{ config }] of groupBy(settings, ({ config }) => featuresKey(config)))
      this.#featureSets.set(featuresKey(config), FeatureSet.of(config.features, user));
    const [{ config }] = settings;
    this.#input = new DataInput(config, this.#featuresOf(config), 'train', session);
    this.#extraColumns = JSON.stringify(this.#featuresOf(config).extraColumns);
  }

  /** The distinct sets of features. */
  get featureSets(): FeatureSet[] {
    return [...this.#featureSets.values()];
  }

  device(): Promise<Device> {
    return this.#input.device();
  }

  /** The snapshots that a run with these settings would load. They last until the next call. */
  async snapshotsFor(config: Config): Promise<Snapshots> {
    const loaded = this.#loaded;
    if (loaded && loadingKey(loaded.config) === loadingKey(config)) {
      if (labellingKey(loaded.config) !== labellingKey(config)) addLabels(loaded.snapshots, config);
      loaded.config = config;
      return loaded.snapshots;
    }
    loaded?.snapshots.dispose();
    await (await this.device()).synchronize();
    const featureSet = this.#featuresOf(config);
    const extraColumns = JSON.stringify(featureSet.extraColumns);
    // A survey holds only the extra columns that are read, and they are part of its fingerprint.
    if (extraColumns !== this.#extraColumns) {
      this.#input.dispose();
      this.#input = new DataInput(config, featureSet, 'train', this.session);
      this.#extraColumns = extraColumns;
    }
    this.#loaded = { snapshots: await this.#input.load(featureSet, config), config };
    return this.#loaded.snapshots;
  }

  [Symbol.dispose](): void {
    this.#input.dispose();
  }

  #featuresOf(config: Config): FeatureSet {
    return this.#featureSets.get(featuresKey(config)) as FeatureSet;
  }
}
