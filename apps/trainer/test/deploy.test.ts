import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import {
  marketFile,
  readJson,
  resultsOf,
  smallConfig,
  start,
  succeed,
  warplineProcess,
} from './support/cli.ts';
import { findProgram } from './support/programs.ts';
import { scratch } from './support/scratch.ts';

const TEMPLATE = fileURLToPath(new URL('../../../deploy/workflow-template.yaml', import.meta.url));
const { spec } = parse(readFileSync(TEMPLATE, 'utf8'));
const argo = findProgram('argo');
const path = scratch();

function fill(text, variables) {
  return text.replace(
    /\{\{(.+?)\}\}/g,
    (_, name) => variables[name] ?? expect.fail(`${name} is not defined`),
  );
}

const templateNamed = (name) => spec.templates.find((template) => template.name === name);

/** The commands of one step's pods. */
function podsOf(step, variables) {
  const count = Number(fill(step.withSequence?.count ?? '1', variables));
  const { command, args } = templateNamed(step.template).container;
  expect(command).toEqual(['warpline']);
  return Array.from({ length: count }, (_, item) => {
    const inputs = (step.arguments?.parameters ?? []).map(({ name, value }) => [
      `inputs.parameters.${name}`,
      fill(value, { item }),
    ]);
    return args.map((arg) => fill(arg, { ...variables, ...Object.fromEntries(inputs) }));
  });
}

/** Runs the template as Argo would, with a local process for each pod. */
async function submit(name, parameters) {
  const variables = { 'workflow.name': name };
  for (const each of spec.arguments.parameters) {
    variables[`workflow.parameters.${each.name}`] = parameters[each.name] ?? each.value;
  }
  for (const group of templateNamed(spec.entrypoint).steps) {
    const pods = group.flatMap((step) => podsOf(step, variables)).map((args) => warplineProcess(...args));
    for (const { code, stderr } of await Promise.all(pods)) expect(code, stderr).toBe(0);
  }
}

test.skipIf(!argo)('the template passes argo lint (needs argo on the PATH)', async () => {
  const { code, stdout, stderr } = await start(argo, ['lint', '--offline', TEMPLATE]).done;
  expect(code, stdout + stderr).toBe(0);
});

test("the template's commands, run in parallel, give the single run's result", async () => {
  const [data, config] = [await marketFile(path('day.dbn')), smallConfig(path('small.toml'))];
  await submit('workflow', { data, config, runs: path('runs'), trials: '2', device: 'auto' });
  await succeed('train', data, '--config', config, '--folds', 3, '--trials', 2, '--out', path('single'));
  const single = resultsOf(path('single'));
  expect(single.runs).toHaveLength(6);
  expect(resultsOf(path('runs/workflow'))).toEqual(single);
  expect(readJson(path('runs/workflow/evaluation.json')).horizons).toEqual(single.horizons);
});
