import { CommandError } from '../../core/errors.js';
import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Param, p } from '../../plugin/params.js';
import { safe } from '../../system/command/tool.js';
import { isFile } from '../../system/files/inspect.js';
import { readTextFile } from '../../system/files/text-file.js';
import { parseSections, sectionOptions } from '../../tree/render/config-parser.js';
import { str } from '../../value/repr.js';
import { Dict, dict, Float, type Value } from '../../value/value.js';
import { type ControlSettings, controlParams, groupOf, processesIn, supervisorctl } from './supervisorctl.js';

const CONFIG_FILES = ['/etc/supervisor/supervisord.conf', '/etc/supervisord.conf'];

const name = safe.operand('A process, or a whole group as `web:`');

async function control(ctx: Context, a: ControlSettings, command: string, target?: string | null): Promise<Outcome> {
  const { text, ok } = await supervisorctl(ctx, a, command, ...(target ? [target] : []));
  return new Outcome(ok || text.includes('ERROR') ? text : `ERROR: ${text}`, ok ? 0 : 1);
}

function onProcess(command: string, summary: string, target: Param<string | null> = name.default('all')): FunctionSpec {
  return defineFunction({
    summary,
    params: { name: target, ...controlParams },
    run: (a, ctx) => control(ctx, a, command, a.name),
  });
}

function onGroup(command: string, summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { name, ...controlParams },
    run: (a, ctx) => control(ctx, a, command, groupOf(a.name)),
  });
}

function settingOf(written: Value): Value {
  const text = str(written);
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  if (/^-?\d+$/.test(text)) return Number(text);
  return /^-?\d*\.\d+$/.test(text) ? new Float(Number(text)) : text;
}

export const functions: FunctionTable = {
  start: onProcess('start', 'Start processes.'),
  restart: onProcess('restart', 'Restart processes.'),
  stop: onProcess('stop', 'Stop processes.'),
  status_raw: onProcess('status', "Give supervisorctl's own listing of processes.", name.optional()),
  add: onGroup('add', 'Take on a program or group that `reread` has found.'),
  remove: onGroup('remove', 'Drop a program or group that is stopped.'),
  reread: defineFunction({
    summary: 'Read the config again, and say what differs. No process is touched.',
    params: controlParams,
    run: (a, ctx) => control(ctx, a, 'reread'),
  }),
  update: defineFunction({
    summary: 'Read the config again, and add, remove or restart what differs.',
    params: { ...controlParams, name: name.optional() },
    run: (a, ctx) => control(ctx, a, 'update', a.name && groupOf(a.name)),
  }),
  custom: defineFunction({
    summary: 'Run any command of supervisorctl.',
    params: { command: safe.operand('The command, with its arguments'), ...controlParams },
    run: (a, ctx) => control(ctx, a, a.command),
  }),
  status: defineFunction({
    summary: 'Give the state of each process.',
    params: { name: name.optional(), ...controlParams },
    examples: ["salt '*' supervisord.status"],
    run: async (a, ctx) => {
      const { value, retcode } = await control(ctx, a, 'status', a.name);
      const found = processesIn(str(value));
      if (retcode !== 0 && found.length === 0) throw new CommandError(str(value));
      return new Outcome(new Dict(found.map(({ name: each, ...rest }) => [each, dict(rest)])), retcode);
    },
  }),
  status_bool: defineFunction({
    summary: 'Say whether a process is known, and perhaps whether it is in some state.',
    params: { name, expected_state: p.str('A state such as `RUNNING`').optional(), ...controlParams },
    run: async (a, ctx) =>
      processesIn((await supervisorctl(ctx, a, 'status', a.name)).text).some(
        (each) => each.name === a.name && each.state === (a.expected_state ?? each.state),
      ),
  }),
  options: defineFunction({
    summary: "Give a program's settings in one config file.",
    params: { name: p.str('The program'), conf_file: controlParams.conf_file },
    run: (a) => {
      const path = a.conf_file ?? CONFIG_FILES.find(isFile);
      if (!path) throw new CommandError('No suitable config file found');
      // supervisord reads its config with these options.
      const kwargs = dict({ strict: false, inline_comment_prefixes: [';', '#'] });
      const dialect = bind(sectionOptions, { args: [], kwargs }, { warn: () => {} });
      const section = parseSections(readTextFile(path).text, path, dialect).get(`program:${a.name}`);
      if (!(section instanceof Dict)) throw new CommandError(`Process '${a.name}' not found`);
      return new Dict(Array.from(section, ([key, value]) => [key, settingOf(value)]));
    },
  }),
};
