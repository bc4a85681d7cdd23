import { statSync } from 'node:fs';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import {
  defineState,
  failed,
  type Plan,
  pending,
  type Report,
  type StateSite,
  type StateTable,
  settled,
} from '../../plugin/state.js';
import { commandParams } from '../../system/command/params.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy } from '../../value/value.js';
import { warnOfUnused } from '../file/states/shared-params.js';
import { execute, resultAsDict } from './execute.js';
import { missingScript, runScript, scriptParams } from './script.js';
import { interpretOutput } from './stateful.js';

const shared = {
  stateful: p
    .any('Let the output say whether anything changed; `[test_name: command]` also gives a command for dry runs')
    .default(false),
  ignore_timeout: p.bool('Succeed even if the command times out').default(false),
  root: p.unsupported('Write the `chroot` into the command.'),
  user: p.ignored('Use `runas`.'),
};

const runParams = { name: p.str('The command line'), ...commandParams, ...shared };

const scriptStateParams = {
  name: p.str('The script, unless `source` is given; any further words are its arguments'),
  ...scriptParams,
  source: scriptParams.source.optional(),
  ...shared,
};

type Shared = Args<typeof shared> & Args<typeof commandParams> & { readonly name: string };

/** `run` gets the command: the state's own or, in a dry run, the `test_name` of `stateful`. */
function planCommand(a: Shared, prediction: string, changes: Dict, run: (name: string) => Promise<Report>): Plan {
  const stateful = a.stateful === true || truthy(sequenceOf(a.stateful)?.length);
  const runAndRead = async (name: string): Promise<Report> => {
    if (a.cwd && !statSync(a.cwd, { throwIfNoEntry: false })?.isDirectory()) {
      return failed(`Desired working directory "${a.cwd}" is not available`);
    }
    const report = await run(name);
    return stateful ? interpretOutput(report) : report;
  };
  const plan = pending(stateful ? '' : prediction, stateful ? new Dict() : changes, () => runAndRead(a.name));
  const [options] = sequenceOf(a.stateful) ?? [];
  const testName = options instanceof Dict && options.get('test_name');
  if (!testName) return plan;
  const predict = async (): Promise<Report> => {
    const report = await runAndRead(str(testName));
    return report.result && report.changes.size > 0 ? { ...report, result: null } : report;
  };
  return { ...plan, predict };
}

function reportOf(changes: Dict, comment: string, a: Shared): Report {
  const timedOut = changes.get('retcode') === 1 && str(changes.get('stdout') ?? '').includes('Timed out after');
  if (timedOut && a.ignore_timeout) changes.set('retcode', 0);
  return { result: !truthy(changes.get('retcode')), comment, changes };
}

function withShell<A extends Shared>(a: A, ctx: Context, site: StateSite): A {
  const shell = a.shell ?? ctx.grains.get('shell');
  return { ...a, python_shell: true, shell: shell ? str(shell) : null, saltenv: site.saltenv };
}

function planRun(a: Args<typeof runParams>, ctx: Context, site: StateSite): Plan {
  return planCommand(a, `Command "${a.name}" would have been executed`, dict({ cmd: a.name }), async (name) => {
    return reportOf(resultAsDict(await execute(ctx, name, withShell(a, ctx, site))), `Command "${name}" run`, a);
  });
}

function planScript(a: Args<typeof scriptStateParams>, ctx: Context, site: StateSite): Plan {
  if (!a.template) warnOfUnused(a.kwargs, scriptStateParams, site);
  return planCommand(a, `Command '${a.name}' would have been executed`, new Dict(), async (name) => {
    const [first = '', ...words] = name.split(' ');
    const [source, args] = [a.source ?? first, truthy(a.args) ? a.args : words.join(' ')];
    const result = await runScript(ctx, { ...withShell(a, ctx, site), source, args });
    if (result) return reportOf(resultAsDict(result), `Command '${name}' run`, a);
    return failed(`Unable to cache script ${redactUrl(source)} from saltenv '${site.saltenv}'`, missingScript());
  });
}

const wait = defineState({
  summary: 'Run a command when a watched state changes.',
  params: runParams,
  toleratesUnknown: true,
  plan: () => settled(''),
  planWatch: planRun,
});

export const states: StateTable = {
  run: defineState({
    summary: 'Run a command through the shell. Guard it with `creates`, `unless`, `onlyif` or `onchanges`.',
    params: runParams,
    toleratesUnknown: true,
    plan: planRun,
    planWatch: planRun,
  }),
  wait,
  watch: wait,
  script: defineState({
    summary: 'Fetch a script and run it.',
    params: scriptStateParams,
    plan: planScript,
    planWatch: planScript,
  }),
  wait_script: defineState({
    summary: 'Fetch a script and run it when a watched state changes.',
    params: scriptStateParams,
    plan: () => settled(''),
    planWatch: planScript,
  }),
};
