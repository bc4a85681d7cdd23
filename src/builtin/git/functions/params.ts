import { splitWords } from '../../../core/shell-words.js';
import { Param, p } from '../../../plugin/params.js';
import { safe } from '../../../system/command/tool.js';
import { gitParams } from '../repository/repository.js';

export const url: Param<string> = gitParams.url;
export const cwd: Param<string> = gitParams.cwd;
export const repo: Param<string | null> = cwd.optional();
export const rev: Param<string> = safe.operand('A commit, branch or tag');

function words(doc: string): Param<string[]> {
  return new Param(doc, 'list', (value) =>
    typeof value === 'string' ? splitWords(value) : p.strings('').coerce(value),
  ).default('');
}

export const { user, password, identity, output_encoding } = gitParams;
const { https_user, https_pass } = gitParams;
export const ignore_retcode = p.bool('A failure is never logged apart from its error').default(false);
export const saltenv = p.str('The environment of a `salt://` identity').default('base');
export const options = { opts: words("More options for git's command"), git_opts: words('Options for git itself') };
/** The last parameters of a function that reaches no remote, and of one that may. */
export const local = { user, password, ignore_retcode, output_encoding };
export const networked = { user, password, identity, ignore_retcode, saltenv, output_encoding };
/** The parameters of a function that is given a remote's URL. */
export const credentials = { user, password, identity, https_user, https_pass };

export function given(operand: string | null): string[] {
  return operand === null ? [] : [operand];
}
