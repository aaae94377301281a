// The pieces of PTX in which threads meet. Each must do exactly what its twin in C++ does.
import { BLOCK_LANES, FAULT_KEY } from '../addon.ts';
import { bytesOf, type Type } from '../ir/ir.ts';
import { FAULTS_OFFSET, TICKETS_OFFSET } from './ptx-parameters.ts';

const WARP_LANES = 32;
const WARPS = BLOCK_LANES / WARP_LANES;

/** Replaces `sum`, in the block's first thread, by its sum over the block. See native/block_sum.h. */
export function blockSum(type: Type, sum: string): string {
  const bytes = bytesOf(type);
  const words = type === 'f32' ? ['low'] : ['low', 'high'];
  const packed = type === 'f32' ? 'low' : '{low, high}';
  const withinWarp = [16, 8, 4, 2, 1].map(
    (distance) => `
  mov.b${8 * bytes} ${packed}, ${sum};
  ${words.map((word) => `shfl.sync.down.b32 ${word}, ${word}, ${distance}, 31, -1;`).join(' ')}
  mov.b${8 * bytes} other, ${packed};
  add.rn.${type} ${sum}, ${sum}, other;`,
  );
  const acrossWarps = Array.from(
    { length: WARPS - 1 },
    (_, earlier) => `
  ld.shared.${type} other, [ofWarp+${(earlier + 1) * bytes}];
  add.rn.${type} ${sum}, ${sum}, other;`,
  );
  return `{
  .shared .align 16 .${type} ofWarp[${WARPS}];
  .reg .${type} other; .reg .b32 low, high, lane, warp, address; .reg .pred isFirst;${withinWarp.join('')}
  and.b32 lane, %thread, ${WARP_LANES - 1};
  div.u32 warp, %thread, ${WARP_LANES};
  setp.eq.u32 isFirst, lane, 0;
  mov.u32 address, ofWarp;
  mad.lo.u32 address, warp, ${bytes}, address;
  @isFirst st.shared.${type} [address], ${sum};
  barrier.sync 0;${acrossWarps.join('')}
}`;
}

/**
 * Counting down from 0 wraps to the number of other blocks, so the last block draws 1 and leaves the counter at 0.
 * Nothing waits for the ticket until it is used. A plain barrier would not wait for loads that are still on their
 * way, so this one depends on `loaded`, a count that never reaches -1.
 */
export const takeTicket = (ticket: string, loaded: string): string => `{
  .reg .b32 others, members; .reg .b64 address; .reg .pred isUnread, isFirst, isAlone;
  setp.eq.s64 isUnread, ${loaded}, -1;
  barrier.red.or.pred isUnread, 0, isUnread;
  setp.eq.and.u32 isFirst, %thread, 0, !isUnread;
  mov.u32 others, %nctaid.x;
  mov.u32 members, %nctaid.y;
  mad.lo.s32 others, others, members, -1;
  setp.eq.and.u32 isAlone, others, 0, isFirst;
  selp.s32 ${ticket}, 1, 0, isAlone;
  setp.ne.and.u32 isFirst, others, 0, isFirst;
  ld.param.u64 address, [launch+${TICKETS_OFFSET}];
  @isFirst atom.global.dec.u32 ${ticket}, [address], others;
}`;

/** Raises the fault whose cause is in `%key`. See Faults::raise in the core's faults.h. */
export function raiseFault(row: string): string {
  const { groupShift, elementShift, noElement } = FAULT_KEY;
  return `{
  .reg .b32 element; .reg .b64 part, address, seen, expected; .reg .pred isSet, goesOn;
  mad.lo.u32 element, %member, %rows, ${row};
  min.u32 element, element, ${noElement};
  mad.wide.u32 %key, element, ${2 ** elementShift}, %key;
  ld.param.u64 part, [launch+${FAULTS_OFFSET + 16}];
  or.b64 %key, %key, part;
  ld.param.u64 address, [launch+${FAULTS_OFFSET}];
  mov.u64 expected, -1;
retry:
  atom.global.cas.b64 seen, [address], expected, %key;
  setp.eq.u64 isSet, seen, expected;
  mov.u64 expected, seen;
  xor.b64 part, seen, %key;
  shr.u64 part, part, ${groupShift};
  setp.eq.and.u64 goesOn, part, 0, !isSet;
  setp.gt.and.u64 goesOn, seen, %key, goesOn;
  @goesOn bra retry;
  ld.param.u64 address, [launch+${FAULTS_OFFSET + 8}];
  @isSet st.volatile.global.u32 [address], 1;
}`;
}
