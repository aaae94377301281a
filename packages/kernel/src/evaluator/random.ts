// The `random` parameter of a row function. A row's draws take the words of Philox in turn: word p is word p
// mod 4 of the block whose counter is (row, p / 4, call). A member's index is added to the key's high word.
import { reject } from '../errors.ts';
import type { Value } from '../ir/ir.ts';
import { spanning } from '../ir/range.ts';
import { philox } from '../math/philox.ts';
import { callLibrary } from './builtins.ts';
import type { Context } from './context.ts';
import { toNumeric } from './operators.ts';
import { structOf } from './properties.ts';
import { builtin, is, type Numeric, type Term } from './terms.ts';

/** `state` is a Random's counter: its key and its number of calls, as two i64. */
export function randomParameter(context: Context, state: readonly [key: Value, call: Value]): Term {
  const { builder, math } = context;
  const { toI32, shr, and, eq, select, mul, add, or, shl } = builder.op;
  const position = context.cell(0);

  /** A whole number below 2^32. */
  function nextWord(): Value {
    const index = math.toInt32(position.term as Numeric);
    context.assign(position, math.combine('add', position.term as Numeric, 1));
    const [key, call] = state.map((pair) => [toI32(pair), toI32(shr(pair, 32))]);
    const words = philox(
      builder,
      [builder.parameter('row'), shr(index, 2), ...call],
      [key[0], add(key[1], builder.parameter('member'))],
    );
    const lowBits = index.kind === 'constant' ? builder.constant('i32', index.value & 3) : and(index, 3);
    return words.reduce((chosen, word, place) => select(eq(lowBits, place), word, chosen));
  }

  /** In [0, 1), from the highest 24 bits of one word, or the highest 53 of two. */
  function unit(): Value {
    if (math.float === 'f32') return mul(math.toFloat(and(shr(nextWord(), 8), 2 ** 24 - 1)), 2 ** -24);
    const [low, high] = [math.toUint32(nextWord()), math.toUint32(nextWord())];
    return mul(math.toFloat(or(shl(high, 21), shr(low, 11))), 2 ** -53);
  }

  function uniform(low: Numeric = 0, high: Numeric = 1): Numeric {
    if (low === 0 && high === 1) return unit();
    const value = math.apply('fma', unit(), math.combine('sub', high, low), low);
    // It may have rounded up to `high`.
    return math.select(math.compare('eq', value, high), low, value);
  }

  // Box and Muller's method.
  function normal(mean: Numeric = 0, deviation: Numeric = 1): Numeric {
    const radius = math.apply('sqrt', mul(math.apply('log', math.apply('sub', 1, unit())), -2));
    const value = mul(radius, math.apply('cos', mul(unit(), 2 * Math.PI)));
    return mean === 0 && deviation === 1 ? value : math.apply('fma', value, deviation, mean);
  }

  // 64 random bits times the count, over 2^64. No value is more likely than another by more than 1 in 2^33.
  function integer(first?: Numeric, second?: Numeric): Numeric {
    if (first === undefined)
      reject('random.integer needs a bound. Call it as integer(count) or integer(low, high)');
    const [low, high] = second === undefined ? [0, first] : [first, second];
    const [count, isValid] = math.narrow(math.combine('sub', high, low), spanning(1, 2 ** 31 - 1));
    if (isValid === false)
      context.fail(
        'valueOutOfRange',
        'random.integer needs a whole number of choices, from 1 to 2^31 - 1. Check its bounds',
      );
    else builder.check(isValid, 'valueOutOfRange');
    const [lowProduct, highProduct] = [nextWord(), nextWord()].map((word) =>
      mul(math.toUint32(word), math.as('i64', count)),
    );
    const drawn = toI32(shr(add(highProduct, shr(lowProduct, 32)), 32));
    return math.combine('add', low, builder.assume(drawn, spanning(0, Math.max(count.range.max - 1, 0))));
  }

  const withNumbers = (draw: (...operands: (Numeric | undefined)[]) => Numeric): Term =>
    builtin((_, parameters) =>
      parameters.some((term) => is(term, 'struct'))
        ? reject(
            'a draw takes plain numbers, not an object of options. Write it as in normal(mean, deviation)',
          )
        : draw(
            ...parameters.slice(0, 2).map((term) => (term === undefined ? term : toNumeric(context, term))),
          ),
    );
  const draws = {
    uniform: withNumbers(uniform),
    normal: withNumbers(normal),
    integer: withNumbers(integer),
    categorical: builtin((_, [logits]) => callLibrary(context, 'categorical', [logits, unit()])),
  };
  const describeMissing = (key: string): string =>
    `random has no \`${key}\`. Use one of ${Object.keys(draws).join(', ')}`;
  return structOf(context, Object.entries(draws), { describeMissing });
}
