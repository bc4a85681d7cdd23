import { hostname } from 'node:os';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { runTool, safe, textWithout } from '../../system/command/tool.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { isSystemdRunning } from '../../system/services/registry.js';
import { which } from '../../system/which.js';
import { clockFunctions } from './clock.js';
import { powerFunctions } from './power.js';

const MACHINE_INFO = '/etc/machine-info';
const DESCRIPTION = /^\s*PRETTY_HOSTNAME=(.*?)\s*$/;

function description(): string | false {
  const value = storedLines(readTextFile(MACHINE_INFO).text)
    .map((line) => DESCRIPTION.exec(line)?.[1])
    .findLast((found) => found !== undefined);
  if (value === undefined) return which('hostnamectl') ? '' : false;
  return /^'(.*)'$/.exec(value)?.[1] ?? value.replace(/^"(.*)"$/, '$1').replace(/\\([\\"$`])/g, '$1');
}

async function rename(ctx: Context, name: string): Promise<void> {
  const [saved, hosts] = [readTextFile('/etc/hostname'), readTextFile('/etc/hosts')];
  const old = /^[^\s#]+/m.exec(saved.text)?.[0] ?? hostname();
  if (isSystemdRunning()) await runTool(ctx, ['hostnamectl', 'set-hostname', name]);
  else {
    await runTool(ctx, ['hostname', name]);
    await saved.save(`${name}\n`);
  }
  // A machine that had no name of its own still needs to find `localhost`.
  if (/^localhost\b/.test(old)) return;
  const renamed = hosts.text.replace(/#.*|\S+/g, (word) => (word === old ? name : word));
  if (renamed !== hosts.text) await hosts.save(renamed);
}

export const functions: FunctionTable = {
  ...powerFunctions,
  ...clockFunctions,
  get_computer_name: defineFunction({ summary: "Give the machine's name.", params: {}, run: () => hostname() }),
  set_computer_name: defineFunction({
    summary: "Change the machine's name, now, for later boots and in `/etc/hosts`. The minion's ID stays.",
    params: { hostname: textWithout('The name', /^(?!\w[\w.-]*$)/, 'be a host name') },
    run: async (a, ctx) => {
      await rename(ctx, a.hostname);
      return true;
    },
  }),
  get_computer_desc: defineFunction({
    summary: "Give the machine's description, which systemd calls its pretty name.",
    params: {},
    run: description,
  }),
  set_computer_desc: defineFunction({
    summary: "Change the machine's description, in `/etc/machine-info`.",
    params: { desc: safe.line('The description') },
    run: async (a) => {
      const file = readTextFile(MACHINE_INFO);
      const others = storedLines(file.text).filter((line) => !DESCRIPTION.test(line));
      await file.save(joinLines([...others, `PRETTY_HOSTNAME="${a.desc.replace(/[\\"$`]/g, '\\$&')}"`]));
      return true;
    },
  }),
};
