/** For `loadAddon`: the addon whose operation `faulty({ flaw, soundRuns })` goes wrong on purpose. */
export const FAULTY_ADDON: string = import.meta.url;
