import { Resource, type Tensor } from '@warpline/cuda-core';
import type { Network } from '@warpline/nn';
import type { Scaling } from '@warpline/sampler';
import type { Config } from '../config/schema.ts';
import { FEATURES, type Snapshots } from '../dataset/snapshots.ts';
import type { Rows } from '../dataset/spans.ts';
import { EMBEDDING } from './networks.ts';
import { Predictor } from './predictor.ts';

type Reflection = readonly [columns: number, offset: number, sign: number];

const BID_THEN_ASK: Reflection[] = [
  [1, 1, 1],
  [1, -1, 1],
];

/** For each run of columns in native/book_features.h: how far off their mirror images are, and with what sign. */
const REFLECTIONS: Reflection[] = [
  [15, 0, -1], // order flows and imbalances
  ...new Array(7).fill(BID_THEN_ASK).flat(), // sizes and distances
  [5, 0, -1], // the mid's momentum
  [3, 3, -1], // the bid's
  [3, -3, -1], // the ask's
  [13, 0, -1], // averaged flows, and the trade's volume
  [11, 0, 1], // the rest of the event, and the regime
];

/** With bids and asks exchanged and prices upside down, each feature is another one, or minus it. */
const MIRROR = REFLECTIONS.flatMap((run) => new Array<Reflection>(run[0]).fill(run)).map(
  ([, offset, sign], column) => ({ source: column + offset, sign }),
);

/**
 * Gives a forecaster's probability of a rise, blended with its probability of a fall in the mirrored book. A real
 * pattern gives the same answer both ways, and a drift that the training rows happened to have does not.
 */
export class MirroredPredictor extends Resource {
  readonly #share: number;
  readonly #mirroredNetwork: Network;
  readonly #mirroredScaling: Scaling;
  readonly #direct: Predictor;
  readonly #mirrored: Predictor;

  constructor(
    snapshots: Snapshots,
    private readonly forecaster: Network,
    private readonly scaling: Scaling,
    { window, mirror }: Pick<Config['forecaster'], 'window' | 'mirror'>,
  ) {
    super();
    const vector = (): Tensor<'f32'> => this.own(snapshots.device.tensor('f32', [FEATURES]));
    this.#share = mirror;
    this.#mirroredNetwork = this.own(forecaster.clone());
    this.#mirroredScaling = { shift: vector(), scale: vector(), clip: scaling.clip };
    this.#direct = this.own(new Predictor(snapshots, forecaster, scaling, window));
    this.#mirrored = this.own(new Predictor(snapshots, this.#mirroredNetwork, this.#mirroredScaling, window));
  }

  /** As `Predictor.predict`. */
  async predict(spans: readonly Rows[]): Promise<Float32Array[]> {
    const scores = await this.#direct.predict(spans);
    if (this.#share === 0) return scores;
    await this.#reflect();
    for (const [span, mirrored] of (await this.#mirrored.predict(spans)).entries()) {
      const rises = scores[span];
      for (let at = 0; at < rises.length; at++) rises[at] += this.#share * (1 - mirrored[at] - rises[at]);
    }
    return scores;
  }

  // The mirrored book is never built: a copy of the network takes each feature in the place of its mirror image.
  async #reflect(): Promise<void> {
    const name = `${EMBEDDING}.weight`;
    const [shift, scale, embedding] = await Promise.all([
      this.scaling.shift.read(),
      this.scaling.scale.read(),
      this.forecaster.parameters[name].read(),
    ]);
    const width = embedding.length / FEATURES;
    this.#mirroredScaling.shift.write(MIRROR.map(({ source, sign }) => sign * shift[source]));
    this.#mirroredScaling.scale.write(MIRROR.map(({ source, sign }) => sign * scale[source]));
    this.#mirroredNetwork.copyFrom(this.forecaster);
    this.#mirroredNetwork.parameters[name].write(
      embedding.map((_, at) => embedding[MIRROR[Math.floor(at / width)].source * width + (at % width)]),
    );
  }
}
