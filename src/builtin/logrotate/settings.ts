import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, failed, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { fileParam } from '../../system/files/arguments.js';
import { isFile } from '../../system/files/inspect.js';
import { repr, str } from '../../value/repr.js';
import { dict, type Value } from '../../value/value.js';
import { asStored, Config } from './config.js';

const key = p.str('A global directive, or the log that names a block');
const conf_file = fileParam.path('The config file').default('/etc/logrotate.conf');
const setParams = {
  key,
  value: p.any("The global directive's value, or the directive within the block"),
  setting: p.any('The value within the block. True is a bare directive, and False removes it').default(null),
  conf_file,
};
type Setting = Args<typeof setParams>;

function wantedBy(a: Setting): Value {
  return a.setting === null ? asStored(a.key, a.value) : asStored(str(a.value), a.setting);
}

/** There is no `write` if the config has the value already. */
function inspect(a: Setting): { readonly old: Value; readonly write?: () => Promise<void> } {
  const [config, wanted] = [new Config(a.conf_file), wantedBy(a)];
  const directive = a.setting === null ? null : str(a.value);
  const old = config.get(a.key, directive);
  // For Python, `rotate 0` would equal no `rotate` at all.
  if (repr(old) === repr(wanted)) return { old };
  return {
    old,
    write: directive === null ? config.planGlobal(a.key, wanted) : config.planInBlock(a.key, directive, wanted),
  };
}

export const functions: FunctionTable = {
  show_conf: defineFunction({
    summary: "Give logrotate's config, with the files that it includes.",
    params: { conf_file },
    run: (a) => new Config(a.conf_file).show(),
  }),
  get: defineFunction({
    summary: 'Give a global directive, a block, or a directive of a block. What is not set is False.',
    params: { key, value: p.str('The directive within the block').optional(), conf_file },
    run: (a) => new Config(a.conf_file).get(a.key, a.value),
  }),
  set: defineFunction({
    summary: 'Set a global directive or one of a block, in the file that has it.',
    params: setParams,
    examples: ["salt '*' logrotate.set /var/log/wtmp rotate 2"],
    run: async (a) => {
      await inspect(a).write?.();
      return true;
    },
  }),
};

export const states: StateTable = {
  set: defineState({
    summary: 'Make sure that a global directive, or one of a block, has a value.',
    params: { name: p.str('A label'), ...setParams },
    plan: (a) => {
      const wanted = wantedBy(a);
      const subject = a.setting === null ? `command '${a.key}'` : `block '${a.key}' command '${str(a.value)}'`;
      const about = (verb: string): string =>
        `${subject.replace(/^./, (first) => first.toUpperCase())} ${verb} value: ${str(wanted)}`;
      // An earlier state may yet install logrotate.
      const { old, write } = isFile(a.conf_file) ? inspect(a) : { old: false, write: null };
      if (write === undefined) return settled(about('already has'));
      const changes = dict({ old, new: wanted });
      return pending(about('will be set to'), changes, async () => {
        if (write === null) return failed(`${a.conf_file} does not exist`);
        await write();
        return succeeded(`Set ${subject} value: ${str(wanted)}`, changes);
      });
    },
  }),
};
