import { CommandError } from '../../core/errors.js';
import { bind } from '../../plugin/bind.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { dict } from '../../value/value.js';
import { commandParams } from '../system/command/params.js';
import { runCommand } from '../system/command.js';

const { password, ignore_retcode, output_encoding, runas } = commandParams;

export const functions: FunctionTable = {
  current_branch: defineFunction({
    summary: 'Give the branch that a working copy is on, or `HEAD` if it is on none.',
    params: { cwd: p.str('The working copy'), user: runas, password, ignore_retcode, output_encoding },
    run: async ({ user, ...shared }, ctx) => {
      const settings = bind(commandParams, { args: [], kwargs: dict({ ...shared, runas: user }) }, { warn: () => {} });
      const { retcode, stdout, stderr } = await runCommand(ctx, ['git', 'rev-parse', '--abbrev-ref', 'HEAD'], settings);
      if (retcode !== 0) throw new CommandError(`git could not name the branch of ${shared.cwd}: ${stderr}`);
      return stdout;
    },
  }),
};
