import { type Addon, loadAddon } from '@warpline/cuda-core';

/** @internal */
export const addon: Addon = loadAddon(import.meta.url);
