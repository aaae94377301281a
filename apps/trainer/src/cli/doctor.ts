import { createRequire } from 'node:module';
import type { DeviceChoice, Diagnosis } from '@warpline/cuda-core';
import { RunError } from '../errors.ts';
import { plural } from '../format.ts';
import { print } from '../report/terminal/text.ts';

const CORE = '@warpline/cuda-core';
const OLDEST_NODE = '20.19';

/** One line of the report. */
interface Finding {
  readonly subject: string;
  readonly text: string;
  readonly wrong?: boolean;
}

function problem(subject: string, cause: unknown): Finding {
  return { subject, text: cause instanceof Error ? cause.message : String(cause), wrong: true };
}

function checkNode(): Finding {
  const text = `${process.versions.node} on ${process.platform}-${process.arch}`;
  const old = process.versions.node.localeCompare(OLDEST_NODE, 'en', { numeric: true }) < 0;
  return old
    ? problem('Node', `${text} is too old. Install ${OLDEST_NODE} or later`)
    : { subject: 'Node', text };
}

/** Loads each package by itself, so that one that fails hides no other. */
async function loadPackages(): Promise<Finding[]> {
  const require = createRequire(import.meta.url);
  const own = require('../package.json');
  const locateCore = (from: NodeJS.Require): string => from.resolve(`${CORE}/package.json`);
  const problems: Finding[] = [];
  for (const name of Object.keys(own.dependencies).filter((each) => each.startsWith('@warpline/'))) {
    try {
      await import(name);
      const manifest = require.resolve(`${name}/package.json`);
      if (
        require(manifest).peerDependencies?.[CORE] &&
        locateCore(createRequire(manifest)) !== locateCore(require)
      ) {
        problems.push(problem(name, `it loads a second copy of ${CORE}. Run "npm dedupe", or update both`));
      }
    } catch (error) {
      problems.push(problem(name, error));
    }
  }
  // Packages that depend on a broken one fail with its message.
  return problems.filter(({ text }, index) => problems.findIndex((other) => other.text === text) === index);
}

function describeMachine({ driver, gpus, addons, problem: driverProblem }: Diagnosis): Finding[] {
  const driverText = driver ? `supports CUDA ${driver}` : 'none; a GPU needs NVIDIA driver 580 or later';
  const cards = gpus.map(({ id, name, capability, memoryBytes, problem: cause }) => {
    const text = `${name}, sm_${capability}, ${(memoryBytes / 2 ** 30).toFixed(0)} GiB`;
    return cause ? problem(id, cause) : { subject: id, text };
  });
  const noCard =
    gpus.length === 0 && !driverProblem ? [{ subject: 'GPU', text: 'none; runs will use the CPU' }] : [];
  const builds = addons.map(({ name, version, architectures }) => {
    const targets = architectures.map((architecture) => `sm_${architecture}`).join(', ');
    return {
      subject: name,
      text: `${version}, built for the CPU ${targets ? `and ${targets}` : 'alone, without CUDA'}`,
    };
  });
  const driverFinding = driverProblem
    ? problem('Driver', driverProblem)
    : { subject: 'Driver', text: driverText };
  return [driverFinding, ...cards, ...noCard, ...builds];
}

async function runSelfTest(device: DeviceChoice): Promise<Finding> {
  const subject = `Self-test on ${device}`;
  try {
    await (await import('./self-test.ts')).selfTest(device);
    return { subject, text: 'passed' };
  } catch (error) {
    return problem(subject, error);
  }
}

async function examine(): Promise<Finding[]> {
  const broken = await loadPackages();
  // If the core does not load, `broken` already says why.
  const diagnosis = (await import('@warpline/cuda-core').catch(() => undefined))?.diagnose();
  const findings = [checkNode(), ...(diagnosis ? describeMachine(diagnosis) : []), ...broken];
  if (diagnosis === undefined || broken.length > 0) return findings;
  const usable = diagnosis.gpus.filter((gpu) => gpu.problem === undefined).map((gpu) => gpu.id);
  for (const device of ['cpu' as const, ...usable]) findings.push(await runSelfTest(device));
  return findings;
}

/** `warpline doctor`. Having no GPU is not a problem; having one that cannot be used is. */
export async function doctor(): Promise<void> {
  const findings = await examine();
  const width = Math.max(...findings.map(({ subject }) => subject.length));
  const line = ({ subject, text, wrong }: Finding): string =>
    `${wrong ? 'PROBLEM' : 'ok     '}  ${subject.padEnd(width)}  ${text}`;
  print(findings.map(line).join('\n'));
  const problems = findings.filter((finding) => finding.wrong).length;
  if (problems > 0)
    throw new RunError(
      `${plural(problems, 'problem')} found. Each line above that starts with PROBLEM says what to do.`,
    );
}
