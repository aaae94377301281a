import { FixedOffsetZone, IANAZone, type Zone } from 'luxon';
import { CellError } from '../../text/numbers.ts';

const MINUTE = 60_000_000_000n;
/** Clocks change only at whole quarters of an hour. */
const QUARTER_HOUR = 15n * MINUTE;
const DAY_MILLISECONDS = 86_400_000;
/** Half of the hour that is repeated when the clocks go back. */
const NEARBY = 30n * MINUTE;

/** The zone with a name such as America/New_York, UTC or +08:00. Abbreviations such as CST have several meanings. */
export function findZone(name: string): Zone | undefined {
  if (name.includes('/')) return IANAZone.isValidZone(name) ? IANAZone.create(name) : undefined;
  const offset = /^(?:utc|gmt|z)?(?:([+-](?:0?\d|1[0-4]))(?::?([0-5]\d))?)?$/i.exec(name);
  if (!offset || name === '') return undefined;
  return FixedOffsetZone.parseSpecifier(offset[1] ? `UTC${offset[1]}:${offset[2] ?? '00'}` : 'UTC');
}

/** Converts the readings of a local clock to UTC, in the order in which they were taken. */
export class LocalClock {
  /** The quarter of an hour of the latest reading, and the offsets that it may have. */
  private start = 0n;
  private end = 0n;
  private offsets: bigint[] = [];
  private previous = 0n;

  constructor(private readonly zone: Zone) {}

  /** `local` counts nanoseconds as if the clock showed UTC. */
  toUtc(local: bigint): bigint {
    if (local < this.start || local >= this.end) this.findOffsets(local);
    this.previous = this.offsets.length === 1 ? local - this.offsets[0] : this.choose(local);
    return this.previous;
  }

  private findOffsets(local: bigint): void {
    const { zone } = this;
    this.start = local - (local % QUARTER_HOUR);
    this.end = this.start + QUARTER_HOUR;
    const milliseconds = Number(this.start / 1_000_000n);
    const around = new Set(
      [-DAY_MILLISECONDS, DAY_MILLISECONDS].map((shift) => zone.offset(milliseconds + shift)),
    );
    this.offsets = [...around]
      .filter((minutes) => zone.offset(milliseconds - minutes * 60_000) === minutes)
      .map((minutes) => BigInt(Math.round(minutes)) * MINUTE);
  }

  /** In the hour that comes twice, only the row before can show which is meant. */
  private choose(local: bigint): bigint {
    const isNearby = (time: bigint): boolean =>
      time > this.previous - NEARBY && time < this.previous + NEARBY;
    const time = this.offsets.map((offset) => local - offset).find(isNearby);
    if (time !== undefined) return time;
    const problem = this.offsets.length === 0 ? 'does not exist' : 'comes twice';
    throw new CellError(
      `${problem} in ${this.zone.name}, because the clocks change. Check the zone, or save the times with their offsets.`,
    );
  }
}
