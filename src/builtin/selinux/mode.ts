import { writeFileSync } from 'node:fs';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { perform } from '../../plugin/perform.js';
import { defineState, failed, impossible, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { terminated } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { HostFiles } from '../../system/host-files.js';
import { dict } from '../../value/value.js';

const FOLDER = '/sys/fs/selinux';
const CONFIG = '/etc/selinux/config';
const SETTING = /^[ \t]*SELINUX=[ \t]*(\w*).*/m;

function runningMode(): string {
  const enforce = new HostFiles().text(`${FOLDER}/enforce`);
  return enforce === '' ? 'Disabled' : enforce === '0' ? 'Permissive' : 'Enforcing';
}

function savedMode(): string | null {
  const word = SETTING.exec(readTextFile(CONFIG).text)?.[1];
  return word?.toLowerCase().replace(/^./, (letter) => letter.toUpperCase()) ?? null;
}

function modeCalled(word: string): string | undefined {
  if (/^(e|(1|on|true)$)/i.test(word)) return 'Enforcing';
  if (/^(p|(0|off|false)$)/i.test(word)) return 'Permissive';
  return /^d/i.test(word) ? 'Disabled' : undefined;
}

export const modeFunctions: FunctionTable = {
  selinux_fs_path: defineFunction({
    summary: "Give the folder of SELinux's file system, or None if it is not mounted.",
    params: {},
    run: () => (runningMode() === 'Disabled' ? null : FOLDER),
  }),
  getenforce: defineFunction({ summary: 'Give the mode that SELinux is in.', params: {}, run: runningMode }),
  getconfig: defineFunction({ summary: 'Give the mode that SELinux will boot in.', params: {}, run: savedMode }),
  setenforce: defineFunction({
    summary: 'Change the mode, now and for later boots, and give the mode that SELinux is then in.',
    params: { mode: p.str('`enforcing`, `permissive` or `disabled`. Only a boot disables SELinux or starts it') },
    run: async (a) => {
      const [mode, file] = [modeCalled(a.mode), readTextFile(CONFIG)];
      // The state goes by the first letter, as Salt's does. Here a slip such as `deny` must not disable SELinux.
      if (mode === undefined || !/^(enforcing|permissive|disabled|[01]|on|off|true|false)$/i.test(a.mode))
        throw new ArgumentError(`Invalid mode ${a.mode}`);
      if (!file.exists) throw new CommandError(`There is no ${CONFIG}, so no SELinux policy is installed.`);
      const line = `SELINUX=${mode.toLowerCase()}`;
      if (runningMode() !== 'Disabled') writeFileSync(`${FOLDER}/enforce`, mode === 'Enforcing' ? '1' : '0');
      if (savedMode() !== mode)
        await file.save(
          SETTING.test(file.text) ? file.text.replace(SETTING, line) : `${terminated(file.text)}${line}\n`,
        );
      return runningMode();
    },
  }),
};

export const modeStates: StateTable = {
  mode: defineState({
    summary: 'Make sure that SELinux is in this mode, now and after a boot.',
    params: { name: p.str('`enforcing`, `permissive` or `disabled`') },
    plan: ({ name }, ctx) => {
      const [wanted, running, saved] = [modeCalled(name), runningMode(), savedMode()];
      if (wanted === undefined) return impossible(`${name} is not an accepted mode`);
      // Until the next boot, permissive is as near to disabled as a running SELinux gets.
      const isReached = (mode: string): boolean => mode === wanted || (wanted === 'Disabled' && mode === 'Permissive');
      if (isReached(running) && (saved ?? 'Disabled') === wanted)
        return settled(`SELinux is already in ${wanted} mode`);
      const old = running === wanted ? saved : running;
      return pending(`SELinux mode is set to be changed to ${wanted}`, dict({ old, new: wanted }), async () => {
        await perform(ctx, 'selinux.setenforce', [wanted]);
        const now = runningMode();
        if (isReached(now)) return succeeded(`SELinux has been set to ${wanted} mode`, dict({ old, new: now }));
        return failed(`Failed to set SELinux to ${wanted} mode: it is saved, but SELinux starts only at a boot`);
      });
    },
  }),
};
