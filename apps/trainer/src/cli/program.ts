import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { RANKINGS } from '../config/grid.ts';
import { EXTRAS } from '../predict/extra-names.ts';
import { extraList, gridAxis, horizonList, setting, wholeNumber, withCosts, withSelection } from './flags.ts';
import type { Session } from './session.ts';

const deviceOption = (): Option => new Option('--device <name>', 'auto (the default), cuda, cuda:N or cpu');

const featuresOption = (help = 'the module of your own features, if training had one'): Option =>
  new Option('--features <file>', help);

/** Answers another command's flag for the models by naming this command's. */
function redirectFlag(command: Command, wrong: string, right: string): void {
  command
    .addOption(new Option(`--${wrong} [path]`).hideHelp())
    .on(`option:${wrong}`, () => command.error(`${command.name()} takes --${right}, not --${wrong}.`));
}

/** The arguments that `train` and `sweep` share. */
function withTraining(command: Command, noun: string): Command {
  command
    .argument('[files...]', 'files or folders; with none, a synthetic market')
    .option('--out <folder>', `the ${noun}'s folder (default: a new one under runs/)`)
    .addOption(
      new Option('--synthetic <kind>', 'with no files, which synthetic market to use').choices([
        'planted',
        'random-walk',
      ]),
    );
  return withCosts(withSelection(command))
    .addOption(deviceOption())
    .option('--seed <n>', "the first trial's seed (default: 1)", wholeNumber)
    .option('--steps <n>', 'the most steps that each phase of training may take', wholeNumber)
    .option(
      '--horizons <list>',
      'how far ahead to forecast: snapshots, or times such as 100ms,1s (default: 10,30,100)',
      horizonList,
    )
    .addOption(featuresOption('a module of your own features, to add to the built-in ones'))
    .option('--train-days <days>', 'train on these trading days, such as 2024-07-01..2024-07-05')
    .option('--validation-days <days>', 'validate on these (default: the end of the days to train on)')
    .option('--test-days <days>', 'test on these (default: the last 30% of the snapshots)')
    .option('--folds <n>', 'how many successive periods to test on (default: 1)', wholeNumber)
    .option('--trials <n>', 'seeds to train in each fold (default: 1)', wholeNumber)
    .option('--config <file>', 'settings in TOML; flags override them')
    .option('--set <key=value>', 'any one setting, as in TOML (repeatable)', setting)
    .option('--print-config', 'print every setting as TOML, and stop')
    .option('--resume', `go on with the ${noun} in --out, or start it if there is none`);
}

function defineTrain(command: Command): Command {
  return withTraining(
    command.description('train on order-book files, test, and give a verdict'),
    'run',
  ).option('--fold <n>', 'train only this fold, counted from 0', wholeNumber);
}

function defineSweep(command: Command): Command {
  command
    .description('try a grid of settings, rank them on validation rows, and test only the best')
    .option(
      '--grid <key=values>',
      'a setting and the values to try, such as forecaster.hidden=64,128 (repeatable)',
      gridAxis,
    )
    .addOption(
      new Option(
        '--rank-by <figure>',
        "the mean AUC, or the policy's result after costs (default: auc, or net if only the policy varies)",
      ).choices(RANKINGS),
    );
  return withTraining(command, 'sweep');
}

function defineEvaluate(command: Command): Command {
  redirectFlag(command, 'model', 'models-dir');
  command
    .description('score saved models on their own test rows or on other files, and give a verdict')
    .argument('[files...]', "files or folders; with none, the models' own test rows")
    .requiredOption('--models-dir <folder>', "a run's folder, or any folder of one run's models")
    .option('--output <file>', 'write all figures as JSON, or the main ones as CSV if it ends in .csv')
    .option('--trades <file>', "write the backtest's trades as CSV, or as Parquet if it ends in .parquet");
  return withCosts(withSelection(command), 'as in training')
    .addOption(featuresOption())
    .addOption(deviceOption());
}

function definePredict(command: Command): Command {
  redirectFlag(command, 'models-dir', 'model');
  command
    .description('write a row for each snapshot, with its probabilities and position, as CSV or Parquet')
    .argument('<files...>', 'files or folders')
    .requiredOption(
      '--model <path>',
      "a run's folder, for the ensemble that its verdict judged, or one model.safetensors",
    )
    .option('--with <columns>', `add columns: some of ${EXTRAS.join(',')}, or all`, extraList)
    .option('--output <file>', 'the file to write: .csv, .csv.gz or .parquet (default: CSV to stdout)');
  return withSelection(command).addOption(featuresOption()).addOption(deviceOption());
}

function defineInspect(command: Command): Command {
  command
    .description('tell what is in files, and what would be dropped and why')
    .argument('<files...>', 'files or folders')
    .option('--config <file>', 'settings in TOML, of which [data] and [table] apply; flags override them')
    .option('--json', 'print JSON');
  return withSelection(command);
}

/** The command line. Each command loads only when it runs, so that `doctor` works when the addons do not. */
export function createProgram(session: Session): Command {
  const { version } = createRequire(import.meta.url)('../package.json');
  const program = new Command('warpline')
    .description('Finds out whether order-book data holds a signal, and whether it survives costs.')
    .version(version)
    .exitOverride()
    .configureOutput({
      outputError: (text) => {
        const cause = text
          .replace(/^error: /, '')
          .trim()
          .replaceAll('\n', ' ');
        session.progress.say(`warpline: ${cause}\nAdd --help to see the usage.`);
      },
    });

  defineTrain(program.command('train')).action(async (files, flags) =>
    (await import('./train.ts')).train(files, flags, session),
  );
  defineSweep(program.command('sweep')).action(async (files, flags) =>
    (await import('./sweep.ts')).sweep(files, flags, session),
  );
  defineEvaluate(program.command('evaluate')).action(async (files, flags) =>
    (await import('./evaluate.ts')).evaluate(files, flags, session),
  );
  definePredict(program.command('predict')).action(async (files, flags) =>
    (await import('./predict.ts')).predict(files, flags, session),
  );
  defineInspect(program.command('inspect')).action(async (files, flags) =>
    (await import('./inspect.ts')).inspect(files, flags, session),
  );
  program
    .command('report')
    .description("write a run's report.html and summary.json again")
    .argument('<folder>', 'the folder of a run or a sweep')
    .action(async (folder) => (await import('./report.ts')).report(folder, session));
  program
    .command('doctor')
    .description('check Node, the driver, the GPUs and the addons, and say how to mend what is wrong')
    .action(async () => (await import('./doctor.ts')).doctor());
  return program;
}
