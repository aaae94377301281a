// Networks in plain float64, one loop for each formula.
import type { Activation, Precision } from '@warpline/nn';

export type Spec =
  | { dense: number; activation?: Activation; bias?: boolean }
  | { filter: number }
  | { layerNorm: Activation }
  | { residual: Spec[] }
  /** Custom layers: one keeps its first columns and zeroes the rest; one appends a learnt column. */
  | { keepFirst: number; selects: boolean }
  | { append: true };

export interface Values {
  data: Float64Array;
  cols: number;
}

type Backward = (grad: Float64Array) => Float64Array;

const normalDensity = (x: number): number => Math.exp(-(x ** 2) / 2) / Math.sqrt(2 * Math.PI);

// By the series x + x³/3 + x⁵/(3 × 5) + …, whose terms all have the same sign.
function normalCdf(x: number): number {
  let sum = 0;
  for (let term = x, odd = 3; sum + term !== sum; term *= x ** 2 / odd, odd += 2) sum += term;
  return 0.5 + normalDensity(x) * sum;
}

export const FUNCTIONS: Record<Activation, [(x: number) => number, (x: number) => number]> = {
  none: [(x) => x, () => 1],
  relu: [(x) => Math.max(x, 0), (x) => Number(x > 0)],
  leakyRelu: [(x) => (x > 0 ? x : 0.01 * x), (x) => (x > 0 ? 1 : 0.01)],
  tanh: [Math.tanh, (x) => 1 / Math.cosh(x) ** 2],
  sigmoid: [(x) => 1 / (1 + Math.exp(-x)), (x) => 1 / (2 + 2 * Math.cosh(x))],
  gelu: [(x) => x * normalCdf(x), (x) => normalCdf(x) + x * normalDensity(x)],
  silu: [(x) => x / (1 + Math.exp(-x)), (x) => 1 / (1 + Math.exp(-x)) + x / (2 + 2 * Math.cosh(x))],
};

function toTf32(values: Float64Array): Float64Array {
  const nudged = Float32Array.from(values).map((value) => value * (1 + 23 / 2 ** 16));
  const bits = new Uint32Array(nudged.buffer).map((word) => word & ~0x1fff);
  return Float64Array.from(new Float32Array(bits.buffer));
}

function toBf16(values: Float64Array): Float64Array {
  const words = new Uint32Array(Float32Array.from(values).buffer);
  const bits = words.map((word) => (word + 0x7fff + ((word >>> 16) & 1)) & ~0xffff);
  return Float64Array.from(new Float32Array(bits.buffer));
}

const ROUNDINGS = { f32: (values: Float64Array): Float64Array => values, tf32: toTf32, bf16: toBf16 };

export class Reference {
  readonly gradients: Float64Array;
  /** Rows in which a ReLU's input is so near zero that rounding may decide its derivative. */
  readonly rowsAtKinks = new Set<number>();
  readonly #weights: Float64Array;
  readonly #window: number;
  readonly #round: (values: Float64Array) => Float64Array;
  readonly #kinkWidth: number;
  #next = 0;

  /** The factors of matrix products are rounded to `precision`, as tensor cores take them. */
  constructor(weights: ArrayLike<number>, window: number, precision: Precision = 'f32') {
    this.#weights = Float64Array.from(weights);
    this.gradients = new Float64Array(weights.length);
    this.#window = window;
    this.#round = ROUNDINGS[precision];
    this.#kinkWidth = precision === 'bf16' ? 1e-3 : 3e-4;
  }

  run(specs: readonly Spec[], input: Values): [Values, Backward] {
    const backwards: Backward[] = [];
    let values = input;
    for (const spec of specs) {
      const [output, backward] = this.#layer(spec, values);
      values = output;
      backwards.push(backward);
    }
    return [values, (grad) => backwards.reduceRight((later, backward) => backward(later), grad)];
  }

  #take(count: number): [Float64Array, Float64Array] {
    const [from, to] = [this.#next, this.#next + count];
    this.#next = to;
    return [this.#weights.subarray(from, to), this.gradients.subarray(from, to)];
  }

  #layer(spec: Spec, input: Values): [Values, Backward] {
    const { data, cols } = input;
    if ('dense' in spec) return this.#dense(spec.dense, spec.activation ?? 'none', spec.bias ?? true, input);
    if ('filter' in spec) return this.#filter(spec.filter, input);
    if ('layerNorm' in spec) return this.#layerNorm(spec.layerNorm, input);
    if ('append' in spec) return this.#append(input);
    if ('keepFirst' in spec) {
      const keep: Backward = (all) => all.map((value, index) => (index % cols < spec.keepFirst ? value : 0));
      return [{ data: keep(data), cols }, keep];
    }
    const [inner, backward] = this.run(spec.residual, input);
    const output = data.map((value, index) => value + inner.data[index]);
    return [{ data: output, cols }, (grad) => backward(grad).map((value, index) => value + grad[index])];
  }

  #dense(outputs: number, activation: Activation, hasBias: boolean, input: Values): [Values, Backward] {
    const [inputs, rows] = [input.cols, input.data.length / input.cols];
    const [exact, weightGrad] = this.#take(inputs * outputs);
    const [bias, biasGrad] = this.#take(hasBias ? outputs : 0);
    const [x, weight] = [this.#round(input.data), this.#round(exact)];
    const [apply, derivative] = FUNCTIONS[activation];
    const sums = new Float64Array(rows * outputs).map((_, index) => (hasBias ? bias[index % outputs] : 0));
    for (let row = 0; row < rows; row++) {
      for (let i = 0; i < inputs; i++) {
        for (let o = 0; o < outputs; o++)
          sums[row * outputs + o] += x[row * inputs + i] * weight[i * outputs + o];
      }
    }
    this.#findKinks(activation, sums, outputs);
    const backward: Backward = (grad) => {
      const sumGrad = grad.map((value, index) => value * derivative(sums[index]));
      if (hasBias) for (const [index, value] of sumGrad.entries()) biasGrad[index % outputs] += value;
      const [g, inputGrad] = [this.#round(sumGrad), new Float64Array(x.length)];
      for (let row = 0; row < rows; row++) {
        for (let i = 0; i < inputs; i++) {
          for (let o = 0; o < outputs; o++) {
            weightGrad[i * outputs + o] += x[row * inputs + i] * g[row * outputs + o];
            inputGrad[row * inputs + i] += weight[i * outputs + o] * g[row * outputs + o];
          }
        }
      }
      return inputGrad;
    };
    return [{ data: sums.map(apply), cols: outputs }, backward];
  }

  #findKinks(activation: Activation, sums: Float64Array, cols: number): void {
    if (activation !== 'relu' && activation !== 'leakyRelu') return;
    for (let index = 0; index < sums.length; index++) {
      if (Math.abs(sums[index]) < this.#kinkWidth) this.rowsAtKinks.add(Math.floor(index / cols));
    }
  }

  #layerNorm(activation: Activation, { data, cols }: Values): [Values, Backward] {
    const [[scale, scaleGrad], [bias, biasGrad]] = [this.#take(cols), this.#take(cols)];
    const [apply, derivative] = FUNCTIONS[activation];
    // Each element's result is the mean of its row.
    const rowMeans = (terms: Float64Array): Float64Array => {
      const means = new Float64Array(terms.length / cols);
      for (const [index, term] of terms.entries()) means[Math.floor(index / cols)] += term / cols;
      return terms.map((_, index) => means[Math.floor(index / cols)]);
    };
    const centred = rowMeans(data).map((mean, index) => data[index] - mean);
    const deviations = rowMeans(centred.map((value) => value ** 2)).map((variance) =>
      Math.sqrt(variance + 1e-5),
    );
    const normal = centred.map((value, index) => value / deviations[index]);
    const sums = normal.map((value, index) => value * scale[index % cols] + bias[index % cols]);
    this.#findKinks(activation, sums, cols);
    const backward: Backward = (grad) => {
      const scaled = grad.map((value, index) => {
        const sumGrad = value * derivative(sums[index]);
        scaleGrad[index % cols] += sumGrad * normal[index];
        biasGrad[index % cols] += sumGrad;
        return sumGrad * scale[index % cols];
      });
      const [means, slopes] = [scaled, scaled.map((value, index) => value * normal[index])].map(rowMeans);
      return scaled.map(
        (value, index) => (value - means[index] - normal[index] * slopes[index]) / deviations[index],
      );
    };
    return [{ data: sums.map(apply), cols }, backward];
  }

  #filter(lags: number, { data, cols }: Values): [Values, Backward] {
    const [weight, weightGrad] = this.#take(lags * cols);
    const eachTerm = (visit: (now: number, earlier: number, tap: number) => void): void => {
      for (let now = 0; now < data.length; now++) {
        const time = Math.floor(now / cols) % this.#window;
        for (let lag = 0; lag < lags && lag <= time; lag++)
          visit(now, now - lag * cols, lag * cols + (now % cols));
      }
    };
    const output = new Float64Array(data.length);
    eachTerm((now, earlier, tap) => {
      output[now] += weight[tap] * data[earlier];
    });
    const backward: Backward = (grad) => {
      const inputGrad = new Float64Array(data.length);
      eachTerm((now, earlier, tap) => {
        weightGrad[tap] += grad[now] * data[earlier];
        inputGrad[earlier] += grad[now] * weight[tap];
      });
      return inputGrad;
    };
    return [{ data: output, cols }, backward];
  }

  #append({ data, cols }: Values): [Values, Backward] {
    const [level, levelGrad] = this.#take(1);
    const isNew = (index: number): boolean => index % (cols + 1) === cols;
    const output = new Float64Array(data.length + data.length / cols).map((_, index) =>
      isNew(index) ? level[0] : data[index - Math.floor(index / (cols + 1))],
    );
    const backward: Backward = (grad) => {
      levelGrad[0] = grad.reduce((total, value, index) => total + (isNew(index) ? value : 0), 0);
      return grad.filter((_, index) => !isNew(index));
    };
    return [{ data: output, cols: cols + 1 }, backward];
  }
}
