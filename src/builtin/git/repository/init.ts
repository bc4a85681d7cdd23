import { type Args, p } from '../../../plugin/params.js';
import { flag, option } from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { str } from '../../../value/repr.js';

export const initParams = {
  template: fileParam.path("git's template folder").optional(),
  separate_git_dir: fileParam.path("Where to keep git's own files").optional(),
  shared: p.any('Who may use it: a value for `git init --shared`').default(null),
};

export function initOptions(a: Args<typeof initParams> & { readonly bare: boolean }): string[] {
  // YAML has made the mode 0660 the number 660.
  const shared = typeof a.shared === 'number' ? `0${a.shared}` : str(a.shared).toLowerCase();
  return [
    ...flag('--bare', a.bare),
    ...option('--template', a.template),
    ...option('--separate-git-dir', a.separate_git_dir),
    ...flag(`--shared=${shared}`, a.shared !== null),
  ];
}
