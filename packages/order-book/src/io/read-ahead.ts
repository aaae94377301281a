/**
 * Prefetches a generator's next item while the caller works on the current one. It is never more than one item
 * ahead, so the generator may alternate between two buffers.
 */
export async function* readAhead<T>(items: AsyncGenerator<T, void>): AsyncGenerator<T> {
  try {
    let current = await items.next();
    while (!current.done) {
      const next = items.next();
      // Avoids an unhandled rejection. The error is thrown below, once the caller gets that far.
      next.catch(() => {});
      yield current.value;
      current = await next;
    }
  } finally {
    await items.return();
  }
}
