import { CommandError } from '../../../core/errors.js';
import { type ProgramResult, runProgram } from '../../../core/process.js';
import { splitWords } from '../../../core/shell-words.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { explained } from '../../../plugin/perform.js';
import {
  defineState,
  failed,
  impossible,
  pending,
  type Report,
  type StateSite,
  type StateSpec,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { readWhole } from '../../../system/files/content.js';
import { isDirectory, statOf } from '../../../system/files/inspect.js';
import { requireAbsolute } from '../../../system/files/paths.js';
import { Source } from '../../../system/files/sources.js';
import { renderSource, templateVariableParams, variablesOf } from '../../../system/files/templates.js';
import { type Dict, dict } from '../../../value/value.js';
import { verificationParams } from './shared-params.js';

/** The command that applies a patch to a file or folder without asking questions or leaving rejects behind. */
export function patchCommand(target: string, patchFile: string, options: readonly string[]): string[] {
  const has = (pattern: RegExp): boolean => options.some((option) => pattern.test(option));
  return [
    'patch',
    '--forward',
    ...options,
    ...(has(/^(-r|--reject-file)/) ? [] : ['--reject-file=-']),
    ...['-i', patchFile],
    ...(isDirectory(target) ? ['-d', target, ...(has(/^(-p|--strip)/) ? [] : ['--strip=0'])] : ['--', target]),
  ];
}

const patchParams = {
  name: fileParam.path('The file or folder to patch'),
  source: p.any('The patch: a salt://, HTTP(S) or local file, or a list of which the first that exists is used'),
  ...verificationParams,
  template: fileParam.text('The engine that renders the patch: jinja'),
  ...templateVariableParams,
  options: p.str('More options for patch').default(''),
  strip: p.int("For a folder, how many parts to take off the front of the patch's paths").optional(),
  reject_file: fileParam.absolutePath('Where to keep the hunks that do not apply').optional(),
  saltenv: fileParam.text("The environment for a salt:// source, if not the state's"),
};

type PatchArgs = Args<typeof patchParams>;

async function readPatch(a: PatchArgs, ctx: Context, site: StateSite): Promise<Buffer> {
  const source = await Source.choose(ctx, a.source, a.saltenv ?? site.saltenv, a.source_hash);
  const checksum = await source.expectedChecksum(a);
  const raw = await source.read({ ...a, checksum });
  return readWhole(a.template === null ? raw : await renderSource(ctx, source, raw, a.template, variablesOf(a)));
}

function optionsOf(a: PatchArgs): string[] {
  const options = splitWords(a.options);
  const refused = options.filter((option) => /^(-[Nro]|--forward|--reject-file|--output)/.test(option));
  if (refused.length > 0) throw new CommandError(`The following CLI options are not allowed: ${refused.join(', ')}`);
  return a.strip === null ? options : [`-p${a.strip}`, ...options];
}

function shown({ pid, retcode, stdout, stderr }: ProgramResult): Dict {
  return dict({ pid, retcode, stdout: stdout.toString().trimEnd(), stderr: stderr.toString().trimEnd() });
}

export const patch: StateSpec = defineState({
  summary: 'Apply a patch to a file or folder, unless it has been applied.',
  params: patchParams,
  toleratesUnknown: true,
  async plan(a, ctx, site) {
    requireAbsolute(a.name);
    if (!statOf(a.name)) return impossible(`${a.name} does not exist`);
    const options = optionsOf(a);
    const stdin = await explained('Unable to manage file: ', readPatch(a, ctx, site));
    const launch = { stdin, signal: ctx.signal, env: { ...process.env, LC_ALL: 'C' } };
    const run = (...more: string[]): Promise<ProgramResult> =>
      runProgram(patchCommand(a.name, '-', [...options, ...more]), launch);
    const trial = await run('--dry-run');
    if (trial.retcode === 0) {
      return pending('The patch would be applied', shown(trial), async () => {
        const done = await run();
        return done.retcode === 0
          ? succeeded('Patch successfully applied', shown(done))
          : failed('Failed to apply patch', shown(done));
      });
    }
    if (trial.retcode !== 1) return impossible(trial.stderr.toString().trimEnd());
    if ((await run('--dry-run', '--reverse', '--force')).retcode === 0) return settled('Patch was already applied');
    const failure = ({ stdout }: ProgramResult): Report =>
      failed(`Patch would not apply cleanly, no changes made. Results of dry-run are below.\n\n${stdout}`);
    return {
      predicted: failure(trial),
      async apply() {
        return failure(
          a.reject_file === null ? trial : await run('--output=/dev/null', `--reject-file=${a.reject_file}`),
        );
      },
    };
  },
});
