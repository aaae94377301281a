import { type Addon, loadAddon } from '@warpline/cuda-core';

/** The trainer's own kernels: the few that are about trading. */
export const addon: Addon = loadAddon(import.meta.url);
