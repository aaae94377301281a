// Exchanges weights with PyTorch, as a safetensors file that holds a module's state_dict().
import {
  ArgumentError,
  cast,
  expectOptions,
  expectTensor,
  type HostTensor,
  readSafetensors,
  refuse,
  StateFileError,
  saveState,
  type Tensor,
} from '@warpline/cuda-core';
import type { Shape } from './layer.ts';
import type { LayerNode } from './layer-graph.ts';
import { layerGraphOf, Network } from './network.ts';

/** Options of `loadPyTorchWeights` and `savePyTorchWeights`. */
export interface PyTorchOptions {
  /**
   * The name of the PyTorch module for each layer, such as `{ layer0: 'encoder.fc1' }`. By default a named layer
   * keeps its name, and any other has its index in a `torch.nn.Sequential`, where each activation takes a place too.
   */
  readonly names?: Readonly<Record<string, string>>;
  /** Starts every name in the file, such as `actor.`. Loading ignores tensors without it. */
  readonly prefix?: string;
}

/** A parameter as PyTorch stores it. */
interface Counterpart {
  readonly name: string;
  readonly parameter: Tensor<'f32'>;
  readonly shape: Shape;
  /** The index in PyTorch's tensor of each element of ours. */
  indexOf(index: number): number;
}

const FLOATS = ['f32', 'f64', 'f16', 'bf16'];
const MAX_NAMES_SHOWN = 6;

function layoutOf({ kind }: LayerNode, key: string, shape: Shape): Pick<Counterpart, 'shape' | 'indexOf'> {
  const [rows, cols] = shape;
  if (key !== 'weight' || (kind !== 'dense' && kind !== 'filter'))
    return { shape, indexOf: (index) => index };
  if (kind === 'dense')
    return { shape: [cols, rows], indexOf: (index) => (index % cols) * rows + Math.floor(index / cols) };
  // A depthwise Conv1d, whose last tap meets the newest row.
  return {
    shape: [cols, 1, rows],
    indexOf: (index) => (index % cols) * rows + rows - 1 - Math.floor(index / cols),
  };
}

function counterpartsOf(call: string, network: Network, options: PyTorchOptions): Counterpart[] {
  if (!(network instanceof Network)) refuse(`${call}: network`, 'a Network', network);
  expectTensor(`${call}: network`, network.weights);
  if (network.members !== undefined) {
    throw new ArgumentError(`${call}: a file holds one network, so pass network.member(index)`);
  }
  const { nodes, named } = layerGraphOf(network);
  const { names = {}, prefix = '' } = expectOptions(`${call}: options`, options, ['names', 'prefix']);
  if (typeof prefix !== 'string') refuse(`${call}: prefix`, 'a string', prefix);
  const given = new Map(Object.entries(expectOptions(`${call}: names`, names, [...named.keys()])));
  const counterparts: Counterpart[] = [];
  let position = 0;
  for (const node of nodes.filter(({ kind }) => kind !== 'sum')) {
    const module = given.get(node.name) ?? (node.isNamed ? node.name : `${position}`);
    if (typeof module !== 'string') refuse(`${call}: names.${node.name}`, 'a string', module);
    position += node.activation === 'none' ? 1 : 2;
    for (const [key, { shape }] of Object.entries(node.slices)) {
      const name = `${prefix}${module && `${module}.`}${key}`;
      if (counterparts.some((other) => other.name === name)) {
        throw new ArgumentError(`${call}: two layers would both have the tensor "${name}"`);
      }
      counterparts.push({
        name,
        parameter: network.parameters[`${node.name}.${key}`],
        ...layoutOf(node, key, shape),
      });
    }
  }
  return counterparts;
}

function listNames(names: readonly string[]): string {
  const sorted = names.toSorted(new Intl.Collator('en', { numeric: true }).compare);
  const shown = sorted.slice(0, MAX_NAMES_SHOWN).map((name) => JSON.stringify(name));
  return shown.join(', ') + (names.length > shown.length ? ` and ${names.length - shown.length} more` : '');
}

/** Another prefix under which the file has every wanted tensor, such as the `module.` of DistributedDataParallel. */
function findPrefix(
  wanted: readonly string[],
  stored: ReadonlyMap<string, HostTensor>,
  prefix: string,
): string | undefined {
  const bare = wanted.map((name) => name.slice(prefix.length));
  return [...stored.keys()]
    .filter((name) => `.${name}`.endsWith(`.${bare[0]}`))
    .map((name) => name.slice(0, -bare[0].length))
    .find((other) => other !== prefix && bare.every((name) => stored.has(other + name)));
}

function findMismatch(
  counterparts: readonly Counterpart[],
  stored: ReadonlyMap<string, HostTensor>,
  prefix: string,
): string | undefined {
  const wanted = new Set(counterparts.map(({ name }) => name));
  const missing = [...wanted].filter((name) => !stored.has(name));
  const extra = [...stored.keys()].filter((name) => name.startsWith(prefix) && !wanted.has(name));
  if (missing.length + extra.length > 0) {
    const problems = [
      missing.length > 0 && `it lacks ${listNames(missing)}`,
      extra.length > 0 && `the network has no place for ${listNames(extra)}`,
    ];
    const other = missing.length > 0 ? findPrefix([...wanted], stored, prefix) : undefined;
    const advice =
      other === undefined
        ? 'The options names and prefix say which tensor belongs to which layer'
        : `Try the option prefix: ${JSON.stringify(other)}`;
    return `${problems.filter(Boolean).join('; ')}. ${advice}`;
  }
  for (const { name, shape } of counterparts) {
    const found = stored.get(name) as HostTensor;
    if (FLOATS.includes(found.dtype) && `${found.shape}` === `${shape}`) continue;
    return `"${name}" is ${found.dtype}[${found.shape.join(', ')}], but the network needs floats of shape [${shape.join(', ')}]`;
  }
  return undefined;
}

function toFloats({ dtype, shape, data }: HostTensor, { device }: Network): Float32Array {
  if (data instanceof Float32Array) return data;
  using stored = device.tensor(dtype, shape);
  using floats = device.tensor('f32', shape);
  stored.write(data);
  cast(stored, floats);
  return floats.readSync();
}

/**
 * Loads the weights from a safetensors file of a PyTorch `state_dict()`, in f32, f64, f16 or bf16. A file that does
 * not fit rejects with a StateFileError and changes nothing. It holds no activations, so those cannot be checked.
 */
export async function loadPyTorchWeights(
  path: string | URL,
  network: Network,
  options: PyTorchOptions = {},
): Promise<void> {
  const counterparts = counterpartsOf('loadPyTorchWeights', network, options);
  const stored = await readSafetensors(path);
  const mismatch = findMismatch(counterparts, stored, options.prefix ?? '');
  if (mismatch) throw new StateFileError(`Cannot load ${path}: ${mismatch}`);
  const weights = new Float32Array(network.weights.size);
  let offset = 0;
  for (const { name, parameter, indexOf } of counterparts) {
    const values = toFloats(stored.get(name) as HostTensor, network);
    for (let index = 0; index < parameter.size; index++) weights[offset++] = values[indexOf(index)];
  }
  network.weights.write(weights);
}

/** Saves the weights as a safetensors file that PyTorch's `load_state_dict` accepts. */
export async function savePyTorchWeights(
  path: string | URL,
  network: Network,
  options: PyTorchOptions = {},
): Promise<void> {
  const counterparts = counterpartsOf('savePyTorchWeights', network, options);
  const weights = await network.weights.read();
  const reordered = new Float32Array(weights.length);
  using flat = network.device.tensor('f32', [weights.length]);
  let offset = 0;
  const tensors = counterparts.map(({ name, parameter, shape, indexOf }) => {
    const start = offset;
    for (let index = 0; index < parameter.size; index++)
      reordered[start + indexOf(index)] = weights[offset++];
    return [name, flat.rows(start, offset).reshape(shape)];
  });
  flat.write(reordered);
  await saveState(path, { state: () => Object.fromEntries(tensors) }, { metadata: { format: 'pt' } });
}
