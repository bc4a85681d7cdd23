import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { defineState, failed, type Plan, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { flag, loginOf, safe, type ToolResult, textWithout, toolOutcome, tryTool } from '../../system/command/tool.js';
import { bareLines } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { dict, truthy, type Value } from '../../value/value.js';

const pwfile = safe.operand('The password file');
const user = safe.operand('The user');
const runas = p.str('The system user to run htpasswd as').optional();
const password = safe.line('The password');
const opts = textWithout(
  "htpasswd's options for the hash, such as `B` for bcrypt",
  /^(?![mBdsp25]*([Cr] ?\d+)?$)/,
  "be htpasswd's letters for a hash, such as B, s or 'BC 10'",
).default('');
const entryParams = { pwfile, user, password, opts, runas };

async function htpasswd(
  ctx: Context,
  a: Pick<Args<typeof entryParams>, 'pwfile' | 'user' | 'runas'>,
  options: readonly string[],
  secret?: string,
): Promise<ToolResult> {
  // htpasswd runs in `/`, where a relative path would name another file than the one that we looked at.
  return tryTool(ctx, ['htpasswd', ...options, resolve(a.pwfile), a.user], {
    stdin: secret === undefined ? undefined : `${secret}\n`,
    login: await loginOf(ctx, a.runas ?? ctx.runas),
  });
}

/** The `apache` module has these two as well. */
export const entryFunctions: FunctionTable = {
  useradd: defineFunction({
    summary: "Add a user to a password file, or change the user's password. A missing file is made.",
    params: entryParams,
    run: async (a, ctx) =>
      toolOutcome(await htpasswd(ctx, a, [...flag('-c', !existsSync(a.pwfile)), `-i${a.opts}`], a.password)),
  }),
  userdel: defineFunction({
    summary: 'Remove a user from a password file.',
    params: { pwfile, user, runas, all_results: p.bool('Give the result as `cmd.run_all` does').default(false) },
    run: async (a, ctx) => {
      if (!existsSync(a.pwfile)) return new Outcome('Error: The specified htpasswd file does not exist', 1);
      const result = await htpasswd(ctx, a, ['-D']);
      const whole = toolOutcome(result);
      return a.all_results ? whole : new Outcome(bareLines(result.stderr), whole.retcode);
    },
  }),
};

export const functions: FunctionTable = {
  ...entryFunctions,
  verify: defineFunction({
    summary: 'Say whether a user has this password.',
    params: entryParams,
    run: async (a, ctx) => {
      if (!existsSync(a.pwfile)) return false;
      const { retcode } = await htpasswd(ctx, a, ['-iv'], a.password);
      return retcode === 0 || new Outcome(false, 1);
    },
  }),
};

function isListed(file: string, name: string): boolean {
  return bareLines(readTextFile(file).text).some((line) => line.startsWith(`${name}:`));
}

/** `change` gives its result as `cmd.run_all` does, and what htpasswd said is the comment. */
function planEntry(name: string, action: string, change: () => Value | Promise<Value>): Plan {
  const changes = dict().set(name, true);
  return pending(`User '${name}' is set to be ${action} htpasswd file`, changes, async () => {
    const result = mappingOf(await change());
    const comment = str(result.get('stderr') ?? '');
    return result.get('retcode') === 0 ? succeeded(comment, changes) : failed(comment);
  });
}

export const states: StateTable = {
  user_exists: defineState({
    summary: 'Make sure that a user is in a password file.',
    params: {
      name: user,
      password: password.optional(),
      htpasswd_file: pwfile,
      options: opts,
      force: p.bool('Set the password on every run').default(false),
      runas,
      update: p.bool('Set the password if the user has another').default(false),
    },
    plan: async (a, ctx) => {
      const isKnown = !a.force && isListed(a.htpasswd_file, a.name);
      if (isKnown && !a.update) return settled('User already known');
      if (a.password === null) throw new ArgumentError("The argument 'password' is needed.");
      const [args, kwargs] = [[a.htpasswd_file, a.name, a.password], dict({ opts: a.options, runas: a.runas })];
      if (isKnown && truthy(await ctx.call('webutil.verify', args, kwargs))) return settled('User already known');
      return planEntry(a.name, 'added to', () => ctx.call('webutil.useradd', args, kwargs));
    },
  }),
  user_absent: defineState({
    summary: 'Make sure that a user is not in a password file.',
    params: { name: user, htpasswd_file: pwfile, runas },
    plan: (a, ctx) => {
      if (!isListed(a.htpasswd_file, a.name)) return settled('User already not in file');
      return planEntry(a.name, 'removed from', () =>
        ctx.call('webutil.userdel', [a.htpasswd_file, a.name], dict({ runas: a.runas, all_results: true })),
      );
    },
  }),
};
