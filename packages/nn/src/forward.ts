import type { Tensor } from '@warpline/cuda-core';
import type { Chain, Link } from './chain.ts';
import type { Shape } from './layer.ts';
import { Itinerary, type Step } from './program.ts';
import { newest, viewsOf } from './views.ts';

type Matrix = Tensor<'f32'>;

/** What a forward pass is planned from. */
export interface ForwardRequest {
  readonly chain: Chain;
  readonly weights: Matrix;
  readonly input: Matrix;
  readonly output: Matrix;
  readonly training: boolean;
  readonly newestOnly: boolean;
  allocate(shape: Shape): Matrix;
}

/** Where a dense layer's or a filter's parameters lie. */
export function placesOf({ kind, slots }: Link): Pick<Step, 'weights' | 'bias' | 'lags'> {
  const lags = kind === 'filter' ? slots.weight.shape[0] : undefined;
  return { weights: slots.weight?.offset, bias: slots.bias?.offset, lags };
}

/** The work of a forward pass, and a tensor for each value of the chain. */
export function planForward(request: ForwardRequest): { itinerary: Itinerary; values: Matrix[] } {
  const { chain, input, output, training, newestOnly } = request;
  const itinerary = new Itinerary();
  const values = [input];
  const firstNarrowed = newestOnly
    ? chain.links.findLastIndex(({ kind }) => kind === 'filter') + 1
    : Infinity;

  function valueFor(link: number, value: number): Matrix {
    if (link < firstNarrowed || value > firstNarrowed) return values[value];
    itinerary.keep(values[value]);
    return newest(values[value]);
  }

  for (const [index, link] of chain.links.entries()) {
    const { kind, layer, activation, skip } = link;
    const from = valueFor(index, index);
    const isLast = index === chain.links.length - 1 && index + 1 !== firstNarrowed;
    const to = isLast ? output : request.allocate([...from.shape.slice(0, -1), link.outputs]);
    values.push(to);
    if (kind === 'custom') {
      const pass = { input: from, output: to, weights: viewsOf(request.weights, link.slots), training };
      itinerary.call(() => layer?.forward(pass), from);
    } else {
      const addend = skip === undefined ? undefined : valueFor(index, skip);
      const step = { input: from, output: to, addend, activation, ...placesOf(link) };
      itinerary.step({ kind: kind === 'sum' ? 'pointwise' : kind, ...step });
    }
  }
  if (firstNarrowed === chain.links.length) {
    itinerary.step({ kind: 'pointwise', input: valueFor(firstNarrowed, firstNarrowed), output });
    values[firstNarrowed] = output;
  }
  itinerary.keep(output, ...(training ? values : []));
  return { itinerary, values };
}
