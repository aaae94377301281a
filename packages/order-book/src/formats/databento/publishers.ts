import { type Calendar, NEW_YORK, UTC } from '../../calendar.ts';

/** The publisher id of CME Globex. */
export const CME = 1;

/** The venues of the publishers that offer ten levels, by Databento's ids. */
const VENUES = new Map([
  [0, ''],
  [CME, 'GLBX'],
  [2, 'XNAS'],
  [3, 'XBOS'],
  [4, 'XPSX'],
  [5, 'BATS'],
  [6, 'BATY'],
  [7, 'EDGA'],
  [8, 'EDGX'],
  [9, 'XNYS'],
  [10, 'XCIS'],
  [11, 'XASE'],
  [12, 'XCHI'],
  [15, 'MEMX'],
  [16, 'EPRL'],
  [39, 'DBEQ.XCHI'],
  [40, 'DBEQ.XCIS'],
  [41, 'DBEQ.IEXG'],
  [42, 'DBEQ.EPRL'],
  [43, 'ARCX'],
  [57, 'IFEU'],
  [58, 'NDEX'],
  [97, 'IFUS'],
  [99, 'IFLL'],
  [101, 'XEUR'],
  [102, 'XEEE'],
]);

// An evening start lies in the daily break, between one session's close and the next one's opening.
const CALENDARS: [publishers: number[], Calendar][] = [
  [[CME], { timeZone: 'America/Chicago', eveningStart: 16.5 }],
  [[57, 84, 97, 98], { timeZone: 'America/New_York', eveningStart: 19 }],
  [[99, 100], { timeZone: 'Europe/London' }],
  [[58, 85, 101, 102, 103, 104], { timeZone: 'Europe/Berlin' }],
];
const LAST_US_PUBLISHER = 96;

/** A publisher's venue. No two publishers share one. */
export function venueOf(publisher: number): string {
  return VENUES.get(publisher) ?? `publisher ${publisher}`;
}

/** The publisher of a venue, if it has one. */
export function publisherOf(venue: string): number | undefined {
  const numbered = /^publisher (\d{1,4})$/.exec(venue);
  return numbered ? Number(numbered[1]) : [...VENUES].find(([, name]) => name === venue)?.[0];
}

/** When a publisher's trading days change. */
export function calendarOf(publisher: number): Calendar {
  const special = CALENDARS.find(([publishers]) => publishers.includes(publisher));
  return special?.[1] ?? (publisher > 0 && publisher <= LAST_US_PUBLISHER ? NEW_YORK : UTC);
}
