import { open, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { extname } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import { redactUrl } from '../../core/redact.js';
import { splitWords } from '../../core/shell-words.js';
import { temporaryForProgram } from '../../core/temporary-files.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import type { CommandResult } from '../../system/command/command.js';
import { resolveIdentity } from '../../system/command/identity.js';
import { type CommandSettings, commandParams } from '../../system/command/params.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { parseSaltUrl } from '../../tree/fileserver/url.js';
import { defaultSaltenv, renderText } from '../../tree/render/templates.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { answer, execute, resultAsDict, settingsInOrder, templateContext } from './execute.js';

const source = p.str('The script: a `salt://`, HTTP(S) or `file://` URL, or a path');
const args = p.any("The script's arguments, as a list or as one line").default(null);
const variables = {
  context: p.dict('Variables for the template').optional(),
  defaults: p.dict('Variables for the template, unless `context` has them').optional(),
  kwargs: p.extra('Further variables for the template'),
};

export const scriptParams = {
  source,
  args,
  ...settingsInOrder(`cwd stdin runas group shell python_shell env template umask output_encoding output_loglevel
    log_callback hide_output timeout reset_system_locale saltenv use_vt bg password success_retcodes success_stdout
    success_stderr`),
  ...variables,
};

const codeParams = {
  lang: p.str('The interpreter, such as `python3`'),
  code: p.str('The program text'),
  ...{ cwd: commandParams.cwd, args: p.strings("The program's arguments").default(null) },
  ...commandParams,
};

export const scriptFunctions: FunctionTable = {
  script: defineFunction({
    summary: 'Fetch a script, run it, and give its process ID, exit status and output.',
    params: scriptParams,
    examples: ["salt '*' cmd.script salt://scripts/rotate.sh 'one \"two words\"'"],
    run: async (a, ctx) => {
      const result = await runScript(ctx, a);
      if (result) return answer(resultAsDict(result), result, a);
      return new Outcome(missingScript(), 1);
    },
  }),
  script_retcode: defineFunction({
    summary: 'Fetch a script, render it, run it, and give its exit status.',
    params: {
      source,
      args,
      ...settingsInOrder(`cwd stdin runas group shell python_shell env template umask timeout reset_system_locale
        saltenv output_encoding output_loglevel log_callback use_vt password success_retcodes success_stdout
        success_stderr`),
      template: commandParams.template.default('jinja'),
      ...variables,
    },
    run: async (a, ctx) => {
      const result = await runScript(ctx, a);
      return result ? answer(result.retcode, result, a) : new Outcome(1, 1);
    },
  }),
  exec_code: defineFunction({
    summary: 'Run program text with an interpreter and give its standard output.',
    params: codeParams,
    examples: ["salt '*' cmd.exec_code perl 'print 6 * 7'"],
    run: (a, ctx) => runCode(ctx, a).then((result) => answer(result.stdout, result, a)),
  }),
  exec_code_all: defineFunction({
    summary: 'Run program text with an interpreter and give its process ID, exit status and output.',
    params: codeParams,
    run: (a, ctx) => runCode(ctx, a).then((result) => answer(resultAsDict(result), result, a)),
  }),
};

/** What Salt gives for a script that cannot be found. */
export function missingScript(): Dict {
  return dict({ pid: 0, retcode: 1, stdout: '', stderr: '', cache_error: true });
}

export async function runScript(ctx: Context, a: Args<typeof scriptParams>): Promise<CommandResult | undefined> {
  const saltenv = defaultSaltenv(ctx, a.saltenv);
  const cached = await cacheSource(ctx, a.source, saltenv);
  if (cached === undefined) {
    ctx.log.error(`The script ${redactUrl(a.source)} was not found`);
    return undefined;
  }
  let content: string | Uint8Array = await readFile(cached);
  if (a.template) {
    content = await renderText(await templateContext(ctx, a), {
      source: content,
      file: redactUrl(a.source),
      saltenv,
      ...parseSaltUrl(a.source, saltenv),
      pipe: a.template,
      keepsMark: false,
      variables: new Dict(a.kwargs).update(a.defaults ?? []).update(a.context ?? []),
    });
  }
  const firstLine = Buffer.from(content).toString('utf8', 0, 256).split('\n')[0] ?? '';
  if (/^#!.*\r$|^\ufeff#!/.test(firstLine)) {
    throw new CommandError(
      `${redactUrl(a.source)} has Windows line endings or a byte order mark, which break its #! line`,
    );
  }
  const suffix = /^\.\w{1,16}$/.exec(extname(a.source.replace(/\?.*/, '')))?.[0] ?? '';
  // As in Salt, the script lies in `cwd` if there is one: that is the way round a /tmp that forbids running programs.
  const file = { content, suffix, folder: a.cwd?.startsWith('/') ? a.cwd : tmpdir() };
  return runTemporary(ctx, file, a, (path) => [path, ...words(a.args)]);
}

function words(line: Value): string[] {
  return sequenceOf(line)?.map(str) ?? (truthy(line) || line === 0 ? splitWords(str(line)) : []);
}

function runCode(ctx: Context, a: Args<typeof codeParams>): Promise<CommandResult> {
  return runTemporary(ctx, { content: a.code, suffix: '', folder: tmpdir() }, a, (path) => [a.lang, path, ...a.args]);
}

async function runTemporary(
  ctx: Context,
  { content, suffix, folder }: { content: string | Uint8Array; suffix: string; folder: string },
  settings: CommandSettings,
  commandFor: (path: string) => string[],
): Promise<CommandResult> {
  const owner = await resolveIdentity(settings.runas ?? ctx.runas ?? null, null);
  const path = temporaryForProgram(folder, suffix);
  const file = await open(path, 'wx', 0o500);
  let detached = false;
  try {
    try {
      await file.writeFile(content);
      if (owner) await file.chown(owner.user.uid, -1);
    } catch (error) {
      throw locateNoRoom(error, path);
    } finally {
      await file.close();
    }
    // A detached script may not have been read yet when this returns, so it removes itself.
    const selfRemoving = settings.bg ? ['/bin/sh', '-c', '"$@"; rm -f -- "$0"', path] : [];
    const result = await execute(ctx, [...selfRemoving, ...commandFor(path)], { ...settings, template: null });
    detached = settings.bg;
    return result;
  } finally {
    if (!detached) await rm(path, { force: true });
  }
}
