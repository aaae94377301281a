import { publish } from '../report/publish.ts';
import { describeSummary } from '../report/terminal/results.ts';
import { print } from '../report/terminal/text.ts';
import { RunFolder } from '../store/folder.ts';
import type { Session } from './program.ts';

/** `warpline report`. It needs neither the data nor a device. */
export async function report(path: string, { signal }: Session): Promise<void> {
  const folder = new RunFolder(path);
  print(...describeSummary(await publish(folder, signal)), `Report: ${folder.file('report.html')}`);
}
