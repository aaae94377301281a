/** What `predict` can add to each row, in the order of the columns. */
export const EXTRAS = ['mid', 'spread', 'move', 'fold', 'training', 'features'] as const;

/** One of them. */
export type Extra = (typeof EXTRAS)[number];
