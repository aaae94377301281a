import { type Addon, loadAddon } from '@warpline/cuda-core';

/** The operations that native/binding.cc defines. */
export const addon: Addon = loadAddon(import.meta.url);
