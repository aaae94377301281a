import { describeValues, type Setting } from '../../config/grid.ts';
import { decimal, plural } from '../../format.ts';
import type { SettingRecord, SweepReport } from '../../store/formats.ts';
import type { SweepFolder } from '../../store/sweep-folder.ts';
import { meanValidation } from '../../store/validation.ts';
import { comparisonOf, describeChoice } from '../sweep-words.ts';
import { describeSummary } from './results.ts';
import { table } from './text.ts';

const MAX_ROWS = 30;

/** A line of progress, when a setting is finished. */
export function describeSetting({ number, values }: Setting, { trials, diverged }: SettingRecord): string {
  const result = diverged
    ? 'diverged'
    : `validation AUC ${meanValidation(trials).aucs.map(decimal).join(' / ')}`;
  return `Setting ${number} (${describeValues(values)}): ${result}`;
}

/** The comparison, and then the best setting's own tables and verdict, as paragraphs. */
export function describeSweep(report: SweepReport, folder: SweepFolder): string[] {
  const { head, rows } = comparisonOf(report);
  const rest =
    rows.length > MAX_ROWS ? `\nThe report lists ${plural(rows.length - MAX_ROWS, 'more setting')}.` : '';
  return [
    table(head, rows.slice(0, MAX_ROWS)) + rest,
    [...describeChoice(report), `The best setting's run is in ${folder.run(report.sweep.best).path}.`].join(
      '\n',
    ),
    ...describeSummary(report),
  ];
}
