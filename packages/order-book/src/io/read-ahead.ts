/**
 * Has a generator make its next item while the caller works on the last. It is never more than one ahead, so it
 * may fill two buffers in turn.
 */
export async function* readAhead<T>(items: AsyncGenerator<T, void>): AsyncGenerator<T> {
  try {
    let current = await items.next();
    while (!current.done) {
      const next = items.next();
      // Its fault is thrown below, once the caller gets that far.
      next.catch(() => {});
      yield current.value;
      current = await next;
    }
  } finally {
    await items.return();
  }
}
