// A replay buffer's contract, as a list of every row ever added.

export class Model {
  history = [];
  // The largest priority stored in each pass round the ring.
  largest = [1];
  samples = 0;
  // Rows before this one have lost their frames.
  firstWithFrames = 0;

  constructor({ capacity, envs = 1, prioritized, nStep, sequence, stack }) {
    Object.assign(this, { capacity, envs, prioritized, nStep, stack, length: sequence?.length ?? 1 });
  }

  get size() {
    return this.history.slice(this.oldest).filter(({ isGap }) => !isGap).length;
  }

  get oldest() {
    return Math.max(this.history.length - this.capacity, this.firstWithFrames);
  }

  get pass() {
    return Math.floor(this.history.length / this.capacity);
  }

  // The row in a slot, if it starts a whole sequence.
  drawable(slot) {
    const passes = Math.floor((this.history.length - 1 - slot) / this.capacity);
    const row =
      passes >= 0 && slot >= 0 && slot < this.capacity
        ? this.history[slot + passes * this.capacity]
        : undefined;
    return row?.serial >= this.oldest && !row.isGap && this.later(row, this.length - 1) ? row : undefined;
  }

  drawableSlots() {
    return [...Array(this.capacity).keys()].filter((slot) => this.drawable(slot));
  }

  later(row, steps) {
    return this.history[row.serial + steps * this.envs];
  }

  priorities() {
    return Array.from({ length: this.capacity }, (_, slot) => this.drawable(slot)?.priority ?? 0);
  }

  add(rows, keep, errors) {
    const entry = Math.max(this.largest[this.pass] ?? 0, this.largest[this.pass - 1] ?? 0) || 1;
    for (const [index, values] of rows.entries()) {
      const isGap = keep?.[index] === 0;
      if (isGap) Object.assign(this.history.at(-this.envs) ?? {}, { isCutOff: true });
      if (isGap && this.envs === 1 && !this.stack) continue;
      const row = {
        ...values,
        isGap,
        serial: this.history.length,
        priority: errors && this.priorityOf(errors[index]),
      };
      if (this.stack) this.stackFrames(row);
      this.history.push(row);
    }
    while (this.stack && this.lacksFrames()) this.firstWithFrames = this.oldest + this.envs;
    for (const slot of this.drawableSlots()) this.drawable(slot).priority ??= entry;
  }

  // Gives a row the frames of its episode so far, and counts the frames that its environment has stored.
  stackFrames(row) {
    const before = this.history.at(-this.envs);
    const ended = !before || before.isGap || before.terminated || before.truncated || before.isCutOff;
    const continues = !ended && `${before.nextFrame}` === `${row.frame}`;
    row.frames = row.isGap
      ? (before?.frames ?? [0])
      : [...(continues ? before.frames : []), row.frame].slice(-this.stack);
    row.stored = (before?.stored ?? 0) + (row.isGap ? 0 : continues ? 1 : 2);
  }

  lacksFrames() {
    const steps = this.capacity / this.envs;
    const room = steps + this.stack + Math.ceil(steps / 128) + 8;
    const newest = this.history.slice(-this.envs);
    return this.history
      .slice(this.oldest, this.oldest + this.envs)
      .some((row, env) => newest[env].stored - row.stored + row.frames.length + 1 > room);
  }

  priorityOf(error) {
    return Math.min(Math.abs(error) + this.prioritized.epsilon, 1e6) ** this.prioritized.alpha;
  }

  endEpisodes() {
    for (const row of this.history.slice(-this.envs)) row.isCutOff = true;
  }

  clear() {
    Object.assign(this, { history: [], largest: [1], samples: 0, firstWithFrames: 0 });
  }

  update(rows, errors, boosts) {
    const live = [...rows.entries()].filter(([, row]) => this.drawable(row.serial % this.capacity) === row);
    for (const [index, row] of live) {
      row.priority = this.priorityOf(errors[index]) * (boosts?.[index] ?? 1);
    }
    for (const [, row] of live)
      this.largest[this.pass] = Math.max(this.largest[this.pass] ?? 0, row.priority);
  }

  weights(rows) {
    if (!this.prioritized) return rows.map(() => 1);
    const { from, to, steps } = this.prioritized.beta;
    const beta = from + (to - from) * Math.min(1, this.samples++ / steps);
    const total = this.priorities().reduce((sum, priority) => sum + priority);
    const weightOf = (priority) => ((this.size * priority) / total) ** -beta;
    const raw = rows.map(({ priority }) => weightOf(priority));
    const divisor = {
      'batch-max': Math.max(...raw),
      'batch-mean': raw.reduce((sum, weight) => sum + weight) / raw.length,
      'buffer-max': Math.max(...this.priorities().filter(Boolean).map(weightOf)),
    }[this.prioritized.normalize ?? 'batch-max'];
    return raw.map((weight) => weight / divisor);
  }

  // Up to `limit` steps from a row on, ending with its episode or with what has been written.
  episode(row, limit) {
    const steps = [row];
    for (let last = row; steps.length < limit && !last.terminated && !last.truncated && !last.isCutOff; ) {
      last = this.later(last, 1);
      if (!last) break;
      steps.push(last);
    }
    return steps;
  }

  // What a batch holds for each step of a draw. Steps past the episode's end are undefined.
  transitions(row, length = this.length) {
    const steps = this.episode(row, length);
    const { n = 1, gamma = 1 } = this.nStep ?? {};
    return Array.from({ length: this.length }, (_, step) => {
      if (step >= steps.length) return undefined;
      const ahead = this.episode(steps[step], n);
      const last = ahead.at(-1);
      const sum = ahead.reduce((total, { reward }, later) => total + gamma ** later * reward, 0);
      return { first: steps[step], last, sum, discount: last.terminated ? 0 : gamma ** ahead.length };
    });
  }
}
