import { UsageError } from '../errors.ts';
import { someOf } from '../format.ts';
import { type Moment, mirror } from './book.ts';
import { type Column, FeatureKernels } from './kernels.ts';
import { type Definition, type FeatureSettings, regimeFeatures, usualFeatures } from './measures.ts';
import type { Feature, Usual } from './past.ts';
import { SAMPLE_ORIGIN } from './sample-book.ts';
import { builtInFeatures, chosenFeatures, type FeatureName, USER_GROUP } from './selection.ts';
import { isSame, trace } from './trace.ts';
import {
  type FeatureSamples,
  sampleOf,
  sampleWithExtras,
  traceUserFeature,
  type UserFeatures,
} from './user-features.ts';

/** These many snapshots of the sample book tell all built-in features apart. */
const MATCHED_ROWS = 64;

/** Features that share a tensor. Its first columns are theirs, and any others hold their values in the mirrored book. */
export interface FeatureBlock {
  readonly dtype: 'f16' | 'f32';
  readonly columns: readonly Column[];
  /** The index of its first feature among all. */
  readonly first: number;
  /** For each of its features: in the mirrored book it is `sign` times the column `source`. */
  readonly mirrors: readonly { readonly source: number; readonly sign: number }[];
}

/** A run's features, ready to be computed. */
export class FeatureSet {
  static readonly #builtIn = new Map<string, FeatureSet>();

  readonly names: readonly FeatureName[];
  /** The built-in features, and then the user's. */
  readonly blocks: readonly FeatureBlock[];
  readonly samples: FeatureSamples;
  /** The columns of the user's table that the features read. */
  readonly extraColumns: readonly string[];
  /** How each of `past.usual` is computed, in its order. */
  readonly usualColumns: readonly Column[];
  readonly kernels: FeatureKernels;
  readonly #extraColumns = new Set<string>();
  readonly #moments: readonly Moment[] = sampleWithExtras(this.#extraColumns);
  readonly #mirrored = this.#moments.map((moment) => mirror(moment, SAMPLE_ORIGIN));
  readonly #usual: readonly Usual[];

  /** The features that the settings choose. Those without user features are compiled once for the process. */
  static of(settings: FeatureSettings, user: UserFeatures = {}): FeatureSet {
    if (settings.user.length > 0) return new FeatureSet(settings, user);
    const key = JSON.stringify(settings);
    const set = FeatureSet.#builtIn.get(key) ?? new FeatureSet(settings, {});
    FeatureSet.#builtIn.set(key, set);
    return set;
  }

  private constructor(settings: FeatureSettings, user: UserFeatures) {
    const builtIn = builtInFeatures(settings);
    const taken = settings.user.find(
      (word) => word === USER_GROUP || builtIn.some(({ name, group }) => word === name || word === group),
    );
    if (taken)
      throw new UsageError(`The feature ${taken} has the name of a built-in feature or group. Rename it.`);
    this.names = chosenFeatures(settings);
    const chosen = new Set(this.names.map(({ name }) => name));
    const userNames = settings.user.filter((name) => chosen.has(name));
    const missing = userNames.filter((name) => !Object.hasOwn(user, name));
    if (missing.length > 0) {
      throw new UsageError(
        `The definition of ${someOf(missing)} is missing.\nGive --features the file of your own features.`,
      );
    }

    const usual = usualFeatures(settings);
    const [size, spread, volatility] = Object.values(usual).map(
      (compute) => trace(compute, this.#moments, []).values,
    );
    this.#usual = size.map((_, row) => ({
      size: size[row],
      spread: spread[row],
      volatility: volatility[row],
    }));

    const traces = userNames.map((name) => traceUserFeature(name, user[name], this.#moments, this.#usual));
    for (const name of userNames) traceUserFeature(name, user[name], this.#mirrored, this.#usual);
    this.samples = Object.fromEntries(userNames.map((name, at) => [name, sampleOf(user[name], traces[at])]));
    this.extraColumns = [...this.#extraColumns].sort();

    const userColumns = traces.map(({ recurrences }, at) => ({
      compute: user[userNames[at]],
      mirrored: false,
      mayNest: true,
      recurrences,
    }));
    this.blocks = [
      this.#builtInBlock(
        builtIn.filter(({ name }) => chosen.has(name)),
        settings.precision === 'half' ? 'f16' : 'f32',
      ),
      this.#userBlock(userColumns),
    ].filter(({ columns }) => columns.length > 0);
    const columnsOf = (features: Record<string, Feature>): Column[] =>
      Object.values(features).map((compute) => this.#traced({ compute }, 1).column);
    this.usualColumns = columnsOf(usual);
    this.kernels = new FeatureKernels(
      {
        usual: this.usualColumns,
        regime: columnsOf(regimeFeatures(settings)),
        blocks: this.blocks.map(({ columns }) => columns),
        extraColumns: this.extraColumns,
      },
      userNames.length === 0 ? JSON.stringify(settings) : undefined,
    );
  }

  /** Whether the mirrored book's features are known. Nothing says what becomes of an extra column there. */
  get canMirror(): boolean {
    return this.extraColumns.length === 0;
  }

  /** Whether the feature at an index is the user's. */
  isUsers(feature: number): boolean {
    return this.names[feature].group === USER_GROUP;
  }

  #traced(
    { compute, mirrored = false }: Omit<Definition, 'name'>,
    rows: number,
  ): { column: Column; values: readonly number[] } {
    const moments = (mirrored ? this.#mirrored : this.#moments).slice(0, rows);
    const { values, recurrences } = trace(compute, moments, this.#usual);
    return { column: { compute, mirrored, recurrences, mayNest: false }, values };
  }

  // In the mirrored book, a built-in feature is its twin on the other side, or else the sample book shows which feature
  // it is, and with what sign. Only one whose image was not chosen needs a column for it.
  #builtInBlock(definitions: readonly Definition[], dtype: FeatureBlock['dtype']): FeatureBlock {
    const columns = definitions.map((definition) => this.#traced(definition, 1).column);
    const sampled = new Map<number, readonly number[]>();
    const valuesOf = (at: number): readonly number[] => {
      if (!sampled.has(at)) sampled.set(at, this.#traced(definitions[at], MATCHED_ROWS).values);
      return sampled.get(at) as readonly number[];
    };
    const twins = definitions.map(({ compute }, own) =>
      definitions.findIndex((other, at) => at !== own && other.compute === compute),
    );
    const single = [...twins.keys()].filter((at) => twins[at] < 0);
    const mirrors = definitions.map(({ compute, mirrored }, own) => {
      if (twins[own] >= 0) return { source: twins[own], sign: 1 };
      const image = this.#traced({ compute, mirrored: !mirrored }, MATCHED_ROWS);
      for (const source of [own, ...single]) {
        const sign = [1, -1].find((each) => isSame(image.values, valuesOf(source), each));
        if (sign !== undefined) return { source, sign };
      }
      return { source: columns.push(image.column) - 1, sign: 1 };
    });
    return { dtype, columns, first: 0, mirrors };
  }

  // A user's feature may have any size, and a sample cannot prove its symmetry. So it is f32, and is stored twice.
  #userBlock(direct: readonly Column[]): FeatureBlock {
    const images = this.canMirror ? direct.map((column) => ({ ...column, mirrored: true })) : [];
    return {
      dtype: 'f32',
      columns: [...direct, ...images],
      first: this.names.length - direct.length,
      mirrors: direct.map((_, at) => ({ source: images.length + at, sign: 1 })),
    };
  }
}
