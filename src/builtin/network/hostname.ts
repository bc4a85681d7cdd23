import { hostname } from 'node:os';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { runTool, textWithout } from '../../system/command/tool.js';
import { readTextFile } from '../../system/files/text-file.js';
import { isSystemdRunning } from '../../system/services/registry.js';
import { which } from '../../system/which.js';

async function edit(path: string, change: (text: string) => string): Promise<void> {
  const file = readTextFile(path);
  const text = change(file.text);
  if (text !== file.text) await file.save(text);
}

export const hostnameFunctions: FunctionTable = {
  mod_hostname: defineFunction({
    summary: "Change the machine's name, now and in the files that hold it.",
    params: { hostname: textWithout('The new name', /^(?!\w)|[^\w.-]/, 'be a host name') },
    runsIn: 'job process',
    run: async ({ hostname: name }, ctx) => {
      const saved = /^[^\s#]+/m.exec(readTextFile('/etc/hostname').text)?.[0] ?? '';
      // Loopback must keep its own names, even on a machine that went by one of them.
      const old = [hostname(), saved].filter((each) => !/^localhost\d*(\.|$)/.test(each));
      const setter = isSystemdRunning() && which('hostnamectl') ? ['hostnamectl', 'set-hostname'] : ['hostname'];
      await runTool(ctx, [...setter, name]);
      await edit('/etc/hostname', () => `${name}\n`);
      await edit('/etc/sysconfig/network', (text) => text.replace(/^HOSTNAME=(["']?).*/m, `HOSTNAME=$1${name}$1`));
      await edit('/etc/hosts', (text) => text.replace(/#.*|\S+/g, (word) => (old.includes(word) ? name : word)));
      return true;
    },
  }),
};
