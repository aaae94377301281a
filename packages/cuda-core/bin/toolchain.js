import { spawnSync } from 'node:child_process';

const EVERY_ARCHITECTURE = [75, 80, 86, 89, 90, 100, 120];
const MIN_ARCHITECTURE = 75;
const MIN_NVCC = 13;
const VARIANTS = ['', 'cpu', 'emulated', 'sanitized'];
const CPU_REMEDY = "To build for the CPU only, set WARPLINE_ARCHITECTURES=none and choose the device 'cpu'.";

function outputOf(program, ...args) {
  const { status, stdout } = spawnSync(program, args, { encoding: 'utf8' });
  return status === 0 ? stdout : '';
}

const parseArchitectures = (text) => (text.replaceAll('.', '').match(/\d+/g) ?? []).map(Number);
const sortedSet = (architectures) => [...new Set(architectures)].sort((a, b) => a - b);

/** Such as `sm_80, sm_90`. */
export const formatArchitectures = (architectures) => architectures.map((each) => `sm_${each}`).join(', ');

function architecturesAsked(asked, supported) {
  const architectures = asked === 'all' ? EVERY_ARCHITECTURE : parseArchitectures(asked);
  if (architectures.length > 0 && architectures.every((each) => supported.includes(each)))
    return architectures;
  throw new Error(
    `WARPLINE_ARCHITECTURES must be all, none or some of ${supported.join(',')}, but is ${asked}`,
  );
}

function architecturesOfCards(cards, supported) {
  if (cards.length === 0) return [90];
  // A card that is newer than nvcc runs the PTX of the newest architecture before it.
  const usable = cards.flatMap((card) => supported.findLast((each) => each <= card) ?? []);
  if (usable.length > 0) return usable;
  throw new Error(
    `Warpline needs a GPU of sm_${MIN_ARCHITECTURE} or later, but this machine has only ` +
      `${formatArchitectures(cards)}. ${CPU_REMEDY}`,
  );
}

function findCudaToolchain(asked) {
  const nvcc = outputOf('nvcc', '--version').match(/V([\d.]+)/)?.[1];
  if (!nvcc && asked) throw new Error('WARPLINE_ARCHITECTURES is set, but nvcc is not on the PATH');
  if (!nvcc) return undefined;
  const cards = parseArchitectures(
    outputOf('nvidia-smi', '--query-gpu=compute_cap', '--format=csv,noheader'),
  );
  if (Number.parseInt(nvcc, 10) < MIN_NVCC) {
    if (!asked && cards.length === 0) return undefined;
    throw new Error(
      `Warpline needs nvcc ${MIN_NVCC} or later, but the one on the PATH is ${nvcc}. Install CUDA Toolkit ` +
        `${MIN_NVCC} and put its bin folder first on the PATH. ${CPU_REMEDY}`,
    );
  }
  const known = sortedSet(parseArchitectures(outputOf('nvcc', '--list-gpu-code')));
  const supported = known.filter((each) => each >= MIN_ARCHITECTURE);
  const chosen = asked ? architecturesAsked(asked, supported) : architecturesOfCards(cards, supported);
  return { nvcc, architectures: sortedSet(chosen) };
}

/** What an addon would be built with here, or an error with the remedy. No architectures means CPU only. */
export function findToolchain() {
  const { WARPLINE_VARIANT: variant = '', WARPLINE_ARCHITECTURES: asked } = process.env;
  if (!VARIANTS.includes(variant)) {
    throw new Error(`WARPLINE_VARIANT must be cpu, emulated or sanitized, but is ${variant}`);
  }
  if (variant === 'emulated') return { variant, architectures: [90] };
  const cuda = variant === '' && asked !== 'none' ? findCudaToolchain(asked) : undefined;
  return { variant, architectures: [], ...cuda };
}
