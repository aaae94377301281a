// Writes seeded random programs. In a program's text, «x» marks a place where a kernel rounds to its
// precision: the kernel is given plain parentheses there, and JavaScript a call that rounds.
//
// Every float expression depends on an input. A constant one would be computed in double precision, when
// compiling.
import { seeded } from '@warpline/testing/bench';

export const SHORT = 4;
export const LONG = 36;
const UNARY = 'abs floor ceil trunc round sign sqrt exp log sin cos tanh expm1 log1p'.split(' ');
const COSTLY = 'tan asin acos atan sinh cosh asinh acosh atanh cbrt log2 log10'.split(' ');

class Writer {
  names = 0;
  scope = {
    floats: ['x', 'y'],
    integers: ['i', 'k'],
    counters: [],
    arrays: [['v', SHORT]],
    helpers: [],
    inLoop: false,
    inHelper: false,
  };

  constructor(seed, isDifferentiable) {
    this.random = seeded(seed);
    this.isDifferentiable = isDifferentiable;
  }

  pick = (choices) => choices[this.random.below(choices.length)];
  /** Each choice is a weight and a function. */
  choose(...choices) {
    let left = this.random.uniform() * choices.reduce((sum, [weight]) => sum + Number(weight), 0);
    return choices.find(([weight]) => {
      left -= weight;
      return left < 0;
    })[1]();
  }

  name = (prefix) => `${prefix}${this.names++}`;
  constant = () => `«${this.pick([0, 1, 2, -1, 3, 0.5, 0.1, -2.7, 1e-3, 100])}»`;

  nested(changes, write) {
    const outer = this.scope;
    this.scope = structuredClone({ ...outer, ...changes });
    const text = write();
    this.scope = outer;
    return text;
  }

  element(depth, readOnly = [['w', LONG]]) {
    const [array, length] = this.pick([...this.scope.arrays, ...readOnly]);
    return `${array}[${this.random.below(2) ? this.random.below(length) : `Math.abs(${this.integer(depth - 1)}) % ${length}`}]`;
  }

  float(depth) {
    if (depth <= 0) return this.pick(this.scope.floats);
    const [f, n] = [() => this.float(depth - 1 - this.random.below(2)), () => this.integer(depth - 1)];
    const other = () =>
      this.choose(
        [3, f],
        [2, this.constant],
        [1, () => `«${this.isDifferentiable ? `${n()} % 9 + 0` : n()}»`],
        [0.3, () => `««${n()}» / «${n()}»»`],
      );
    const operator = () => this.pick(['+', '-', '*', '*', '/']);
    const callback = (parameters) =>
      this.nested({ floats: [...this.scope.floats, ...parameters, ...parameters] }, f);
    const array = () => this.pick([...this.scope.arrays.map(([name]) => name), 'w']);
    return this.choose(
      [6, () => `«${f()} ${operator()} ${other()}»`],
      [2, () => `«${other()} ${operator()} ${f()}»`],
      [0.3, () => `«${f()} % ${other()}»`],
      [1, () => this.pick([`(-${f()})`, `«${f()} ** 2»`])],
      [2, () => `Math.${this.pick(UNARY)}(${f()})`],
      [0.1, () => `Math.${this.pick(COSTLY)}(${f()})`],
      [0.1, () => `Math.${this.pick(['pow', 'atan2', 'hypot'])}(${f()}, ${f()})`],
      [1, () => `Math.${this.pick(['min', 'max'])}(${f()}, ${other()})`],
      [1.5, () => `(${this.condition(depth - 1)} ? ${f()} : ${f()})`],
      [0.3, () => `(${f()} ${this.pick(['||', '&&'])} ${f()})`],
      [2, () => this.element(depth)],
      [0.4, () => `${array()}.reduce((a, b) => ${callback(['a', 'b'])})`],
      [this.scope.helpers.length, () => `${this.pick(this.scope.helpers)}(${f()}, ${n()})`],
    );
  }

  // Each result is brought back into 32 bits, or less. Adding 0 removes -0, which integers lack.
  integer(depth) {
    if (depth <= 0)
      return this.pick([...this.scope.integers, ...this.scope.counters, `(${this.random.below(12) - 3})`]);
    const n = () => this.integer(depth - 1);
    return this.choose(
      [3, () => this.integer(0)],
      [3, () => `((${n()} ${this.pick(['+', '-'])} ${n()}) | 0)`],
      [1, () => `((${n()} * (${n()} % 1000)) % 10007 + 0)`],
      [2, () => `((${n()} ${this.pick(['&', '|', '^', '<<', '>>', '>>>'])} ${n()}) | 0)`],
      [
        1,
        () =>
          `(Math.${this.pick(['floor', 'ceil', 'trunc'])}(${n()} / ${this.pick([1 + this.random.below(9), `((${n()} & 15) + 1)`])}) + 0)`,
      ],
      [1, () => `Math.${this.pick(['min', 'max', 'imul'])}(${n()}, ${n()})`],
      [1, () => `(${this.float(depth - 1)} | 0)`],
      [1, () => `(${this.condition(depth - 1)} ? ${n()} : ${n()})`],
      [0.5, () => `(+${this.condition(depth - 1)})`],
    );
  }

  condition(depth) {
    const comparison = this.pick(['<', '<=', '>', '>=', '<', '>', '===', '!==']);
    const c = () => this.condition(depth - 1);
    return this.choose(
      [
        4,
        () =>
          `(${this.float(depth)} ${comparison} ${this.random.below(2) ? this.float(depth) : this.constant()})`,
      ],
      [2, () => `(${this.integer(depth)} ${comparison} ${this.integer(depth)})`],
      [
        depth > 0 && 2,
        () =>
          this.pick([`(${c()} && ${c()})`, `(${c()} || ${c()})`, `(!${c()})`, `(!${this.float(depth - 1)})`]),
      ],
    );
  }

  declare(kind, prefix, value, entry = (name) => name) {
    const name = this.name(prefix);
    this.scope[kind].push(entry(name));
    return `let ${name} = ${value};`;
  }

  block(depth, changes = {}) {
    return this.nested(changes, () => `{\n${this.statements(depth, 1 + this.random.below(3))}\n}`);
  }

  statements = (depth, count) => Array.from({ length: count }, () => this.statement(depth)).join('\n');

  loop(depth) {
    const n = this.name('n');
    const body = () => this.block(depth - 1, { counters: [...this.scope.counters, n], inLoop: true });
    const long = this.scope.inLoop ? 2 : 34;
    return this.choose(
      [2, () => `for (let ${n} = 0; ${n} < ${this.pick([0, 2, 3, long, long])}; ${n}++) ${body()}`],
      [
        1,
        () =>
          `for (let ${n} = ${this.integer(1)} & ${this.scope.inLoop ? 3 : 127}; ${n} >= 0; ${n} -= 2) ${body()}`,
      ],
      [
        !this.isDifferentiable,
        () => `{ let ${n} = ${this.integer(1)} % 6 + 0; while (${n}-- > 0) ${body()} }`,
      ],
      [
        !this.isDifferentiable,
        () => `{ let ${n} = 0; do ${body()} while (++${n} < 5 && ${this.condition(1)}); }`,
      ],
    );
  }

  helper(depth) {
    const scope = {
      floats: [...this.scope.floats, 'p'],
      integers: [...this.scope.integers, 'q'],
      helpers: [],
      inLoop: false,
      inHelper: true,
    };
    const body = this.nested(scope, () => `${this.statements(depth - 1, 2)}\nreturn ${this.float(2)};`);
    return this.declare('helpers', 'h', `(p, q) => {\n${body}\n}`);
  }

  statement(depth) {
    const { floats, integers, inLoop, inHelper } = this.scope;
    const [f, c, block] = [() => this.float(3), () => this.condition(1), () => this.block(depth - 1)];
    const nests = depth > 0;
    const assignment = (target) => `${target} = ${this.random.below(2) ? f() : `«${target} + ${f()}»`};`;
    return this.choose(
      [2, () => this.declare('floats', 'f', f())],
      [1, () => this.declare('integers', 'j', this.integer(2))],
      [
        0.5,
        () =>
          this.declare('arrays', 's', `[${this.float(1)}, ${this.float(1)}, ${this.float(1)}]`, (name) => [
            name,
            3,
          ]),
      ],
      [0.3, () => this.declare('arrays', 's', `${c()} ? v : v.toReversed()`, (name) => [name, SHORT])],
      [
        !inLoop && 0.3,
        () => this.declare('arrays', 'l', `w.map((e) => «e * ${this.float(1)}»)`, (name) => [name, LONG]),
      ],
      [4, () => assignment(this.pick(floats))],
      [1.5, () => `${this.pick(integers)} = ${this.integer(2)};`],
      [1.5, () => assignment(this.element(2, []))],
      [0.3, () => `[x, y] = [y, ${f()}];`],
      [nests && 2, () => `if (${c()}) ${block()}${this.random.below(2) ? ` else ${block()}` : ''}`],
      [
        nests && 0.5,
        () =>
          `switch (${this.integer(1)} & 3) { case 0: ${block()} case 1: ${block()} break; default: ${block()} }`,
      ],
      [nests && 2, () => this.loop(depth)],
      [nests && !inHelper && 0.7, () => this.helper(depth)],
      [inLoop && 2, () => `if (${c()}) ${this.pick(['break', 'continue'])};`],
      [0.4, () => `if (${c()}) return ${inHelper ? this.float(2) : this.result()};`],
      [0.1, () => `if (${this.float(1)} > ${this.float(1)} && x > 1) throw new Error();`],
    );
  }

  result() {
    const latest = (kind) => this.scope[kind].at(-1);
    return `{ out: [x, y, ${latest('floats')}, ${this.element(1, [])}, ${this.float(3)}], count: ${latest('integers')} }`;
  }
}

/** The text of a function of `{ x, y, i, k, v, w }` that returns `{ out, count }`. */
export function randomProgram(seed, { isDifferentiable }) {
  const writer = new Writer(seed, isDifferentiable);
  return `({ x, y, i, k, v, w }) => {\n${writer.statements(2, 5)}\nreturn ${writer.result()};\n}`;
}
