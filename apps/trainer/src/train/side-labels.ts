// The direction and the size of the move at a few very short horizons. They are far less noisy than the horizons that
// are forecast, so learning them too helps with those. Each step computes them, so that they need no storage.
import { Resource, type Tensor } from '@warpline/cuda-core';
import { rowIndex, rowwise, whole } from '@warpline/kernel';
import type { Config } from '../config/schema.ts';
import { directionOf } from '../dataset/labels.ts';
import { type Market, moveBetween, volatilityOver } from '../dataset/market.ts';
import type { Snapshots } from '../dataset/snapshots.ts';
import { cached } from '../kernel-cache.ts';
import { isMirroredWindow } from './variants.ts';

type Numbers = readonly number[];

interface Place extends Market {
  /** Counted through all windows of the batch. */
  readonly index: number;
  /** Each window's series, and its first row there. */
  readonly series: Numbers;
  readonly anchors: Numbers;
  readonly sigmas: Numbers;
  readonly mirrors: boolean;
}

function kernelFor(
  horizons: Numbers,
  length: number,
): (place: Place) => { direction: number[]; size: number[] } {
  return (place) => {
    const window = Math.floor(place.index / length);
    const series = place.series[window];
    const start = series === 0 ? 0 : place.ends[Math.max(series - 1, 0)];
    const row = start + place.anchors[window] + (place.index % length);
    const side = place.mirrors && isMirroredWindow(window) ? -1 : 1;
    const moves = horizons.map((horizon) => side * moveBetween(place, series, row, row + horizon));
    return {
      direction: moves.map(directionOf),
      size: moves.map((move, at) => Math.asinh(move / volatilityOver(place.sigmas[row], horizons[at]))),
    };
  };
}

/** The side labels of a batch of windows. */
export class SideLabels extends Resource {
  /** The sampler fills these. */
  readonly windows: Record<'series' | 'anchors', Tensor<'i32'>>;
  /** [batch, rows, side horizons]. */
  readonly direction: Tensor<'f32'>;
  readonly size: Tensor<'f32'>;
  /** Enqueues the work on the windows that were last drawn. */
  readonly compute: () => void;

  constructor(
    { device, market, columns }: Snapshots,
    horizons: Numbers,
    { batch, window }: Pick<Config['forecaster'], 'batch' | 'window'>,
    mirrors: boolean,
  ) {
    super();
    const [series, anchors] = [0, 1].map(() => this.own(device.tensor('i32', [batch])));
    const [direction, size] = [0, 1].map(() =>
      this.own(device.tensor('f32', [batch * window, horizons.length])),
    );
    this.windows = { series, anchors };
    [this.direction, this.size] = [direction, size].map((labels) =>
      labels.reshape([batch, window, horizons.length]),
    );
    const kernel = rowwise(kernelFor(horizons, window), {
      ...cached('sideLabels', `${horizons} ${window}`),
      precision: 'f32',
    });
    const inputs = {
      ...market,
      series: whole(series),
      anchors: whole(anchors),
      sigmas: whole(columns.sigmas),
      mirrors,
    };
    this.compute = () => kernel({ ...inputs, index: rowIndex }, { direction, size });
  }
}
