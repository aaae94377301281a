import type { RowRange } from './update-table.ts';

/** A table's blocks, and the column by which its rows are sorted. */
export interface SortedTable {
  blocks: AsyncGenerator<RowRange>;
  id: number;
}

class Cursor {
  range: RowRange | undefined;
  private row = 0;

  constructor(private readonly table: SortedTable) {}

  /** Reads a block if the last is used up. Returns the next row's id, or infinity at the end. */
  async nextId(): Promise<number> {
    if (!this.range || this.row === this.range.block.count) {
      this.range = (await this.table.blocks.next()).value;
      this.row = 0;
    }
    return this.range ? this.idAt(this.range, this.row) : Number.POSITIVE_INFINITY;
  }

  /** Takes the block's next rows, up to and including an id. */
  takeUpTo(id: number): RowRange {
    const range = this.range as RowRange;
    const start = this.row;
    while (this.row < range.block.count && this.idAt(range, this.row) <= id) this.row++;
    return { ...range, start, end: this.row };
  }

  private idAt({ reader, block }: RowRange, row: number): number {
    reader.moveTo(block, row);
    return reader.integer(this.table.id);
  }
}

/** Interleaves two tables so that each snapshot comes right after the last update that it includes. */
export async function* mergeById(updates: SortedTable, snapshots: SortedTable): AsyncGenerator<RowRange> {
  const [update, snapshot] = [new Cursor(updates), new Cursor(snapshots)];
  try {
    for (;;) {
      const [updateId, snapshotId] = [await update.nextId(), await snapshot.nextId()];
      if (!update.range && !snapshot.range) return;
      yield updateId <= snapshotId ? update.takeUpTo(snapshotId) : snapshot.takeUpTo(snapshotId);
    }
  } finally {
    await Promise.all([updates, snapshots].map(({ blocks }) => blocks.return(undefined)));
  }
}
