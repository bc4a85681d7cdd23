import { dirname } from 'node:path';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { runTool, safe, toolFailure, tryTool } from '../../system/command/tool.js';
import { statOf } from '../../system/files/inspect.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { followLinks } from '../../system/files/paths.js';
import { makeFolders } from '../../system/files/permissions.js';
import { readTextFile } from '../../system/files/text-file.js';
import { onFamily } from '../../system/os-family.js';
import { which } from '../../system/which.js';
import { Dict, dict } from '../../value/value.js';
import { arrayOn, assembleCommand, createCommand, examine, listArrays, raidParams, scan } from './arrays.js';

const { name, level, devices, metadata, kwargs } = raidParams;
const device = safe.operand('The device');
const test_mode = p.bool('Only give the command').default(false);

/** `mdadm` tells what it did on standard error. */
async function runSaying(ctx: Context, words: readonly string[]): Promise<string> {
  const result = await tryTool(ctx, words);
  if (result.retcode !== 0) throw toolFailure('mdadm', result);
  return [result.stderr, result.stdout].filter(Boolean).join('\n');
}

async function detail(ctx: Context, array: string): Promise<{ fields: Dict; members: Record<string, string>[] }> {
  if (!statOf(array)) throw new CommandError(`Device ${array} doesn't exist!`);
  const text = await runTool(ctx, ['mdadm', '--detail', array]);
  const fields = Array.from(text.matchAll(/^ *(\w[\w ]*) : (.*)$/gm), ([, title = '', value = '']) => {
    return [title.toLowerCase().replaceAll(' ', '_'), value.trim()] as const;
  });
  const rows = text.matchAll(
    /^ +(?<number>\S+) +(?<major>\d+) +(?<minor>\d+) +(?<raiddevice>\S+) +(?<state>.*?) +(?<device>\/dev\/\S+)$/gm,
  );
  return { fields: new Dict(fields), members: Array.from(rows, ({ groups }) => ({ ...groups })) };
}

function uuidOn(entry: string): string | undefined {
  return /^ARRAY\s[^#]*?\bUUID=["']?([\da-f:.-]+)/i.exec(entry)?.[1]?.replace(/\W/g, '').toLowerCase();
}

/** Puts each line in place of the entry for its array, or takes that entry out where the line is null. */
async function editConfig(ctx: Context, wanted: ReadonlyMap<string | undefined, string | null>): Promise<void> {
  const path = onFamily('Debian')(ctx.grains) ? '/etc/mdadm/mdadm.conf' : '/etc/mdadm.conf';
  const file = readTextFile(path);
  // An indented line goes on with the entry above it.
  const entries = joinLines(storedLines(file.text)).match(/.*\n(?:[ \t]+\S.*\n)*/g) ?? [];
  const added = [...wanted.keys()].filter((array) => !entries.some((entry) => arrayOn(entry) === array));
  // mdadm assembles no array that has two entries, so one that the file has under another name keeps that entry.
  const listed = entries.flatMap((entry) => (wanted.has(arrayOn(entry)) ? [] : (uuidOn(entry) ?? [])));
  const entryOf = (array: string | undefined): string => {
    const line = wanted.get(array);
    return !line || listed.includes(uuidOn(line) ?? '') ? '' : joinLines([line]);
  };
  const kept = entries.map((entry) => (wanted.has(arrayOn(entry)) ? entryOf(arrayOn(entry)) : entry));
  const text = [...kept, ...added.map(entryOf)].join('');
  if (text === file.text) return;
  makeFolders(dirname(path));
  await file.save(text);
}

export const functions: FunctionTable = {
  list: defineFunction({ summary: 'List the running arrays.', params: {}, run: (_, ctx) => listArrays(ctx) }),
  detail: defineFunction({
    summary: 'Describe an array and its members.',
    params: { device: name.default('/dev/md0') },
    run: async (a, ctx) => {
      const { fields, members } = await detail(ctx, a.device);
      return dict({ members: new Dict(members.map((member) => [member.number ?? '', dict(member)])) }).update(fields);
    },
  }),
  examine: defineFunction({
    summary: "Give what a device's RAID superblock says, or nothing if it has none.",
    params: { device, quiet: p.bool('Log no error if it has none, which is always so here').default(false) },
    run: (a, ctx) => examine(ctx, a.device),
  }),
  create: defineFunction({
    summary: 'Make an array, in place of what its devices hold.',
    params: { name, level, devices, metadata, test_mode, kwargs },
    examples: ["salt '*' raid.create /dev/md0 level=1 devices=/dev/sdb,/dev/sdc"],
    run: (a, ctx) => {
      const command = createCommand(a.name, a.level, a.devices, a.metadata, a.kwargs);
      return a.test_mode ? command.join(' ') : runSaying(ctx, command);
    },
  }),
  assemble: defineFunction({
    summary: 'Start an array from devices that were part of one.',
    params: { name, devices, test_mode, kwargs },
    run: (a, ctx) => {
      const command = assembleCommand(a.name, a.devices, a.kwargs);
      return a.test_mode ? command : runSaying(ctx, command);
    },
  }),
  add: defineFunction({
    summary: 'Add a device to an array.',
    params: { name, device },
    run: async (a, ctx) => {
      await runTool(ctx, ['mdadm', '--manage', a.name, '--add', a.device]);
      return true;
    },
  }),
  stop: defineFunction({
    summary: 'Stop all arrays. One that is in use goes on, and the call then fails.',
    params: {},
    run: async (_, ctx) => {
      await runTool(ctx, ['mdadm', '--stop', '--scan']);
      return true;
    },
  }),
  destroy: defineFunction({
    summary: "Stop an array, erase its members' superblocks, and take it out of `mdadm.conf`.",
    params: { device: name },
    run: async (a, ctx) => {
      const [{ members }, real] = [await detail(ctx, a.device), followLinks(a.device)];
      const names = (await scan(ctx)).map(arrayOn).filter((array) => array && followLinks(array) === real);
      await runTool(ctx, ['mdadm', '--stop', a.device]);
      await editConfig(ctx, new Map([a.device, ...names].map((array) => [array, null])));
      await runTool(ctx, ['mdadm', '--zero-superblock', ...members.map((member) => member.device ?? '')]);
      return true;
    },
  }),
  save_config: defineFunction({
    summary: 'Write the running arrays to `mdadm.conf`, and make the initial RAM disk again.',
    params: {},
    run: async (_, ctx) => {
      // Ubuntu's boot scripts do not assemble an array whose line has these tags.
      const unwanted = ctx.grains.get('os') === 'Ubuntu' ? / (name|metadata)=\S+/gi : /^$/;
      const lines = (await scan(ctx)).filter((line) => line.startsWith('ARRAY'));
      await editConfig(ctx, new Map(lines.map((line) => [arrayOn(line), line.replace(unwanted, '')])));
      if (which('update-initramfs')) return runTool(ctx, ['update-initramfs', '-u']);
      return which('dracut') ? runTool(ctx, ['dracut', '--force']) : null;
    },
  }),
};
