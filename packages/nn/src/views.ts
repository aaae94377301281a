import { expectTensor, refuse, sizeOf, type Tensor } from '@warpline/cuda-core';
import type { ParameterSlice } from './layer-graph.ts';

/** A view of the last row of each window: `[..., time, channels]` becomes `[..., channels]`. */
export function newest(windows: Tensor<'f32'>): Tensor<'f32'> {
  const { shape } = expectTensor('newest: windows', windows, { dtype: 'f32', contiguous: true });
  const [time, channels] = shape.slice(-2);
  if (shape.length < 2 || time === 0) refuse('newest: windows', 'of shape [..., time, channels]', windows);
  return windows.reshape([...shape.slice(0, -2), time * channels]).columns((time - 1) * channels);
}

/**
 * Views of the flat weights or gradients, one per parameter. With members, each is `[members, size]`, since a view
 * has only one stride.
 */
export function viewsOf(
  flat: Tensor<'f32'>,
  slices: Readonly<Record<string, ParameterSlice>>,
): Record<string, Tensor<'f32'>> {
  const views = Object.entries(slices).map(([key, { offset, shape }]) => {
    const view = flat.columns(offset, offset + sizeOf(shape));
    return [key, flat.shape.length === 1 ? view.reshape(shape) : view];
  });
  return Object.fromEntries(views);
}
