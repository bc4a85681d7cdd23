import { hostname } from 'node:os';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { safe, textWithout } from '../../system/command/tool.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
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

export const functions: FunctionTable = {
  ...powerFunctions,
  ...clockFunctions,
  get_computer_name: defineFunction({ summary: "Give the machine's name.", params: {}, run: () => hostname() }),
  set_computer_name: defineFunction({
    summary: "Change the machine's name, now, for later boots and in `/etc/hosts`. The minion's ID stays.",
    params: { hostname: textWithout('The name', /^(?!\w[\w.-]*$)/, 'be a host name') },
    run: (a, ctx) => ctx.call('network.mod_hostname', [a.hostname]),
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
