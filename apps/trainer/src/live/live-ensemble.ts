import { cast, copy, type Device, type Graph, type PinnedTensor, type Tensor } from '@warpline/cuda-core';
import { argmax } from '@warpline/nn';
import { DataSet, type Scaling, WindowReader } from '@warpline/sampler';
import { DIRECT, ScaledFeatures, type Variant } from '../dataset/scaled-features.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import type { FeatureSet } from '../features/feature-set.ts';
import { loadWeights } from '../model/file.ts';
import { bindForecastState, forecastStateOf } from '../model/forecast-state.ts';
import { stateWidth } from '../model/networks.ts';
import { stateTail } from '../model/policy-state.ts';
import type { Weights } from '../model/weights.ts';
import type { Ensemble } from '../predict/ensembles.ts';

const sigmoid = (logit: number): number => 1 / (1 + Math.exp(-logit));

/** A window as a forecaster reads it: [variants, rows, features], which `gather` fills. */
interface ScaledWindow {
  readonly features: Tensor<'f32'>;
  gather(): void;
}

function scaleWindow(
  stored: Pick<Snapshots, 'device' | 'featureSet' | 'features'>,
  scaling: Scaling,
  variants: readonly Variant[],
): ScaledWindow {
  const { device, featureSet } = stored;
  const [length] = stored.features[0].shape;
  const scaled = new ScaledFeatures(stored, scaling, variants);
  const data = new DataSet(device, { lengths: [length], fields: scaled.fields });
  const reader = new WindowReader(data, { length, nextOffset: 0, scaling: scaled.scalings });
  const anchors = device.tensor('i32', [variants.length]);
  const features = device.tensor('f32', [variants.length, length, featureSet.names.length]);
  return { features, gather: () => reader.gather({ anchors, window: scaled.into(features) }) };
}

/** One fold's models, bound to one window on the CPU. The device owns all that it allocates. */
export class LiveEnsemble {
  /** For each block of features, the window's rows from the oldest. */
  readonly #window: readonly PinnedTensor<'f32'>[];
  /** By trial, then for the book and any mirrored one, then by horizon. */
  readonly #logits: PinnedTensor<'f32'>;
  /** By trial. */
  readonly #states: PinnedTensor<'f32'>;
  readonly #actions: PinnedTensor<'i32'>;
  readonly #forecast: Graph;
  readonly #decide: Graph;
  readonly #mirrorShare: number;

  private constructor(
    private readonly device: Device,
    featureSet: FeatureSet,
    private readonly models: Ensemble,
    trials: readonly Weights[],
  ) {
    const { config } = models[0].info;
    const { window, mirror } = config.forecaster;
    const horizons = config.horizons.length;
    this.#mirrorShare = featureSet.canMirror ? mirror : 0;
    const variants = this.#mirrorShare > 0 ? [DIRECT, { mirrored: true }] : [DIRECT];
    this.#window = featureSet.blocks.map(({ columns }) => device.pinned('f32', [window, columns.length]));
    this.#logits = device.pinned('f32', [trials.length, variants.length, horizons]);
    this.#states = device.pinned('f32', [trials.length, stateWidth(config)]);
    this.#actions = device.pinned('i32', [trials.length]);

    const stored = featureSet.blocks.map(({ dtype, columns }) =>
      device.tensor(dtype, [window, columns.length]),
    );
    const views = new Map<string, ScaledWindow>();
    const forecasts = trials.map((weights) => {
      const key = weights.scalingKey();
      const view =
        views.get(key) ?? scaleWindow({ device, featureSet, features: stored }, weights.scaling, variants);
      views.set(key, view);
      return bindForecastState(weights.forecaster, view.features);
    });
    this.#forecast = device.capture(() => {
      for (const [block, values] of this.#window.entries()) cast(values, stored[block]);
      for (const view of views.values()) view.gather();
      for (const [trial, pass] of forecasts.entries()) {
        pass.forward();
        const { logits } = forecastStateOf(pass, horizons);
        copy(logits, this.#logits.rows(trial, trial + 1).reshape(logits.shape));
      }
    });

    const policies = trials.map(({ policy }, trial) =>
      policy.bind(this.#states.rows(trial, trial + 1), { training: false }),
    );
    this.#decide = device.capture(() => {
      for (const [trial, pass] of policies.entries()) {
        const { hidden } = forecastStateOf(forecasts[trial], horizons);
        copy(hidden.rows(0, 1), this.#states.rows(trial, trial + 1).columns(0, hidden.shape[1]));
        pass.forward();
        argmax(pass.output, this.#actions.rows(trial, trial + 1));
      }
    });
  }

  static async load(device: Device, featureSet: FeatureSet, models: Ensemble): Promise<LiveEnsemble> {
    const trials: Weights[] = [];
    for (const { path, info } of models) trials.push(await loadWeights(device, path, info));
    return new LiveEnsemble(device, featureSet, models, trials);
  }

  /** The mean chance of a rise at each horizon. In `windows`, the snapshot with index i is at row i modulo their number. */
  forecast(windows: readonly Float32Array[], index: number): number[] {
    for (const [block, { array, shape }] of this.#window.entries()) {
      const oldest = ((index + 1) % shape[0]) * shape[1];
      array.set(windows[block].subarray(oldest));
      array.set(windows[block].subarray(0, oldest), array.length - oldest);
    }
    this.#run(this.#forecast);
    const [trials, variants, horizons] = this.#logits.shape;
    const logits = this.#logits.array;
    const means: number[] = new Array(horizons).fill(0);
    for (let trial = 0; trial < trials; trial++) {
      for (let column = 0; column < horizons; column++) {
        const at = trial * variants * horizons + column;
        const rise = sigmoid(logits[at]);
        const fall = variants > 1 ? 1 - sigmoid(logits[at + horizons]) : rise;
        means[column] += (rise + this.#mirrorShare * (fall - rise)) / trials;
      }
    }
    return means;
  }

  /** Replaces each trial's position with its policy's choice, at the snapshot that was last forecast. */
  decide(positions: Int8Array, quotedCost: number): void {
    const [trials, variants, horizons] = this.#logits.shape;
    const hiddenUnits = this.models[0].info.config.forecaster.width;
    for (let trial = 0; trial < trials; trial++) {
      const first = trial * variants * horizons;
      const tail = stateTail(
        [...this.#logits.array.subarray(first, first + horizons)],
        quotedCost,
        positions[trial] + 1,
      );
      this.#states.array.set(tail, trial * this.#states.shape[1] + hiddenUnits);
    }
    this.#run(this.#decide);
    for (let trial = 0; trial < positions.length; trial++)
      positions[trial] = trial < trials && !this.models[trial].info.flat ? this.#actions.array[trial] - 1 : 0;
  }

  #run(graph: Graph): void {
    graph.launch();
    this.device.synchronizeSync();
  }
}
