import { spawnSync } from 'node:child_process';

const EVERY_ARCHITECTURE = ['75', '80', '86', '89', '90', '100', '120'];
const VARIANTS = ['', 'cpu', 'emulated', 'sanitized'];

function outputOf(program, ...args) {
  const { status, stdout } = spawnSync(program, args, { encoding: 'utf8' });
  return status === 0 ? stdout : undefined;
}

function chooseArchitectures() {
  const asked = process.env.WARPLINE_ARCHITECTURES || undefined;
  if (asked === 'all') return EVERY_ARCHITECTURE;
  const cards = asked ?? outputOf('nvidia-smi', '--query-gpu=compute_cap', '--format=csv,noheader') ?? '';
  const found = cards.replaceAll('.', '').match(/\d+/g) ?? ['90'];
  return [...new Set(found)].sort((a, b) => a - b);
}

/** What an addon would be built with here. No architectures means the CPU back end alone. */
export function findToolchain() {
  const variant = process.env.WARPLINE_VARIANT ?? '';
  if (!VARIANTS.includes(variant)) {
    throw new Error(`WARPLINE_VARIANT must be cpu, emulated or sanitized, but is ${variant}`);
  }
  if (variant === 'emulated') return { variant, architectures: ['90'] };
  const nvcc = variant === '' ? outputOf('nvcc', '--version')?.match(/V([\d.]+)/)?.[1] : undefined;
  if (nvcc === undefined && variant === '' && process.env.WARPLINE_ARCHITECTURES) {
    throw new Error('WARPLINE_ARCHITECTURES is set, but nvcc is not on the PATH');
  }
  return { variant, nvcc, architectures: nvcc === undefined ? [] : chooseArchitectures() };
}
