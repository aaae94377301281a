// What the JSON files of the folder of a run or a sweep hold.
import type { Survey } from '@warpline/order-book';
import type { Grid, Ranking } from '../config/grid.ts';
import type { Horizon } from '../config/horizon.ts';
import type { Config } from '../config/schema.ts';
import type { Table } from '../config/table.ts';
import type { Period, Split } from '../dataset/splits.ts';
import type { BookLabel, FoldScore, Importance, ModelScore, PooledScore } from '../evaluate/results.ts';
import type { FeatureSamples } from '../features/user-features.ts';
import type { Phase } from '../model/file.ts';
import type { MinMedianMax } from '../stats/describe.ts';
import type { TrialOutcome } from '../train/trial.ts';

/** The format that this version writes. store/migrate.ts reads format 1, which Warpline 0.1 wrote. */
export const FORMAT = 2;

/** What a run read, and what it left out. */
export interface DataDescription
  extends Pick<Survey, 'fingerprint' | 'rows' | 'snapshots' | 'dropped' | 'files' | 'leftOut' | 'skipped'> {
  /** Which synthetic market; null for real data. */
  readonly synthetic: NonNullable<Config['data']['synthetic']> | null;
  readonly firstTime: string;
  readonly lastTime: string;
  /** Absent if no file of trades was merged. */
  readonly trades?: Survey['trades'];
  readonly books: (BookLabel & Pick<Survey['books'][number], 'rows' | 'snapshots' | 'dropped'>)[];
}

/** A run's run.json: what every process that writes into its folder must agree on. */
export interface Manifest {
  readonly format: 1 | typeof FORMAT;
  /** Present if the run was started in an earlier format than it has now. */
  readonly startedInFormat?: 1;
  /** `cpu` or `cuda`: their weights differ in the last bits. */
  readonly backend: string;
  readonly config: Config;
  readonly userFeatures: FeatureSamples;
  readonly data: DataDescription;
}

/** A finished trial's outcome.json. */
export interface TrialRecord extends TrialOutcome {
  readonly device: string;
  readonly metricsSha256: string;
}

/** A finished fold's result.json. */
export interface FoldResult extends FoldScore {
  /** Figures in format 1 were taken with other snapshots, fills and costs, and are replaced when the data is at hand. */
  readonly format: 1 | typeof FORMAT;
  readonly fold: number;
  readonly split: Readonly<Record<keyof Split, Period>>;
  /** In the order of `models`. */
  readonly outcomes: TrialRecord[];
  /** Of the first trial. Format 1 has none, and nor has a fold with very few validation rows. */
  readonly importance?: Importance;
}

/** How the weights that were kept did on the validation rows that chose them. */
export interface ValidationScore {
  /** By horizon. */
  readonly aucs: readonly (number | null)[];
  readonly meanAuc: number | null;
  /** The policy's result after costs, in the unit of its result on the test rows. */
  readonly net: number | null;
}

/** A run's summary.json. */
export interface Summary extends PooledScore {
  readonly device: string;
  /** The mean of the first fold's trials. Only that fold's validation rows come before every test row. */
  readonly validation: ValidationScore | null;
  /** Across all folds and trials. */
  readonly spread: {
    readonly horizons: { readonly horizon: Horizon; readonly auc: MinMedianMax | null }[];
    readonly net: MinMedianMax | null;
  };
  /** The mean of the folds', with the most important first. */
  readonly importance: Importance | null;
  readonly missingFolds: number[];
  /** `cutShort` lists the phases that the `steps` setting stopped early. */
  readonly runs: (ModelScore &
    TrialRecord & { readonly cutShort: Phase[]; readonly validation: ValidationScore | null })[];
  readonly folds: Pick<FoldResult, 'fold' | 'split' | 'ensemble'>[];
  readonly data: DataDescription;
}

/** A sweep's sweep.json: what a resume must agree with. */
export interface SweepManifest extends Pick<Manifest, 'backend' | 'userFeatures' | 'data'> {
  readonly format: typeof FORMAT;
  /** The settings that the grid does not change. */
  readonly shared: Table;
  readonly grid: Grid;
  readonly rankBy: Ranking;
}

/** A finished setting's validation.json. */
export interface SettingRecord {
  /** Of the first fold's trials that did not diverge, by seed. */
  readonly trials: readonly ValidationScore[];
  readonly diverged: boolean;
}

/** One setting of a sweep, with the mean of its trials, or null if any diverged. */
export interface RankedSetting extends Pick<SettingRecord, 'trials'> {
  readonly setting: number;
  readonly values: Table;
  readonly validation: ValidationScore | null;
}

/** How a sweep's settings compare. */
export interface SweepSummary extends Pick<SweepManifest, 'grid' | 'rankBy'> {
  readonly best: number;
  /** From the best to the worst. */
  readonly settings: readonly RankedSetting[];
}

/** A sweep's summary.json: its best setting's, with the comparison. */
export interface SweepReport extends Summary {
  readonly sweep: SweepSummary;
}
