import { RunFolder } from '../run/folder.ts';
import { publish } from '../run/publish.ts';
import { describeSummary } from '../terminal/results.ts';
import { print } from '../terminal/text.ts';
import type { Session } from './program.ts';

/** `warpline report`. It needs neither the data nor a device. */
export async function report(path: string, { signal }: Session): Promise<void> {
  const folder = new RunFolder(path);
  print(...describeSummary(await publish(folder, signal)), `Report: ${folder.file('report.html')}`);
}
