import { open } from 'node:fs/promises';
import { resolve } from 'node:path';
import { ArgumentError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../../plugin/function.js';
import { type Args, Param, p } from '../../../plugin/params.js';
import { failed } from '../../../plugin/state.js';
import { option, runTool } from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { secureRoom } from '../../../system/files/in-place.js';
import { lstatOf, statOf } from '../../../system/files/inspect.js';
import { Permissions } from '../../../system/files/permissions.js';
import { openFilesByProcess } from '../../../system/open-files.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, Tuple, type Value } from '../../../value/value.js';
import { attributeLetters } from '../operations/attributes.js';
import { changeLabel, readLabel } from '../operations/label.js';
import { deviceNumbers, makeNode, nodeParams } from '../states/mknod.js';

const LARGEST_READ_MIB = 64;
const path = fileParam.path('The file');
const offset = new Param('Where to start, in bytes', 'integer', toCount);
const { name, major, minor, user, group } = nodeParams;
const access = { user, group, mode: fileParam.mode('The mode', '0660') };

function toCount(value: Value): number {
  const count = p.int('').coerce(value);
  if (count < 0) throw new ArgumentError('must not be negative');
  return count;
}

async function mknod(a: Args<typeof nodeParams>, ctx: Context): Promise<Outcome> {
  const { changes, comment, result } = lstatOf(a.name)
    ? failed(`File ${a.name} exists and cannot be overwritten`)
    : await makeNode(ctx, a, await Permissions.of(a.user, a.group, a.mode));
  return new Outcome(dict({ name: a.name, changes, comment, result }), Number(!result));
}

function deviceMaker(summary: string, ntype: 'b' | 'c'): FunctionSpec {
  return defineFunction({
    summary,
    params: { name, major: p.int(major.doc), minor: p.int(minor.doc), ...access },
    run: (a, ctx) => mknod({ ...a, ntype }, ctx),
  });
}

/** Devices, pipes, attributes, and access by offset. */
export const specialFunctions: FunctionTable = {
  mknod: defineFunction({ summary: 'Make a device file or a named pipe.', params: nodeParams, run: mknod }),
  mknod_blkdev: deviceMaker('Make a block device.', 'b'),
  mknod_chrdev: deviceMaker('Make a character device.', 'c'),
  mknod_fifo: defineFunction({
    summary: 'Make a named pipe.',
    params: { name, ...access },
    run: (a, ctx) => mknod({ ...a, ntype: 'p', major: 0, minor: 0 }, ctx),
  }),
  get_devmm: defineFunction({
    summary: "Give a device's major and minor numbers, or zeros for anything else.",
    params: { name: path },
    run(a) {
      const stats = statOf(a.name);
      return new Tuple(stats ? deviceNumbers(stats) : [0, 0]);
    },
  }),
  get_selinux_context: defineFunction({
    summary: "Give a file's SELinux label.",
    params: { path },
    run: async (a, ctx) =>
      (await readLabel(ctx, a.path)) ?? `No selinux context information is available for ${a.path}`,
  }),
  set_selinux_context: defineFunction({
    summary: "Change parts of a file's SELinux label, and give the new label. With no part given, give False.",
    params: {
      path,
      user: fileParam.text('The SELinux user'),
      role: fileParam.text('The role'),
      type: fileParam.text('The type'),
      range: fileParam.text('The MLS range'),
      persist: p.bool('Add a rule to the policy too, so that relabelling keeps it').default(false),
    },
    async run(a, ctx) {
      if (!(a.user || a.role || a.type || a.range)) return false;
      await changeLabel(ctx, resolve(a.path), a, a.persist);
      return (await readLabel(ctx, a.path)) ?? false;
    },
  }),
  lsattr: defineFunction({
    summary: 'Give the Linux attributes of a file, or of everything in a folder.',
    params: { path },
    async run(a, ctx) {
      if (!statOf(a.path)) throw new ArgumentError(`File or directory does not exist: ${a.path}`);
      const rows = (await runTool(ctx, ['lsattr', resolve(a.path)])).matchAll(/^(\S+) +(.+)$/gm);
      return new Dict(Array.from(rows, ([, flags = '', file = '']) => [file, [...flags.replaceAll('-', '')]]));
    },
  }),
  chattr: defineFunction({
    summary: 'Add or remove Linux attributes of files.',
    params: {
      files: p.rest('The files'),
      operator: p.oneOf('What to do', ['add', 'remove']),
      attributes: attributeLetters('The attributes, as letters'),
      flags: p.str('Letters of options for chattr, such as R').optional(),
      version: p.int('A generation number to set').optional(),
    },
    examples: ["salt '*' file.chattr /etc/resolv.conf operator=add attributes=i"],
    async run(a, ctx) {
      const options = [...(a.flags ? [`-${a.flags}`] : []), ...option('-v', a.version)];
      const change = `${a.operator === 'add' ? '+' : '-'}${a.attributes}`;
      await runTool(ctx, ['chattr', ...options, change, ...a.files.map((file) => resolve(str(file)))]);
      return true;
    },
  }),
  seek_read: defineFunction({
    summary: 'Give part of a file, as bytes.',
    params: { path, size: new Param(`How many bytes, up to ${LARGEST_READ_MIB} MiB`, 'integer', toCount), offset },
    async run(a) {
      if (a.size > LARGEST_READ_MIB << 20) throw new ArgumentError(`At most ${LARGEST_READ_MIB} MiB are read at once.`);
      const file = await open(a.path, 'r');
      const { buffer, bytesRead } = await file
        .read(Buffer.alloc(a.size), 0, a.size, a.offset)
        .finally(() => file.close());
      return buffer.subarray(0, bytesRead);
    },
  }),
  seek_write: defineFunction({
    summary: 'Overwrite part of a file, and give the number of bytes written.',
    params: { path, data: p.any('Text or bytes'), offset },
    async run(a) {
      const bytes = a.data instanceof Uint8Array ? a.data : Buffer.from(str(a.data));
      const file = await open(a.path, 'r+');
      try {
        await secureRoom(file, a.path, a.offset, a.offset + bytes.length);
        return (await file.write(bytes, 0, bytes.length, a.offset)).bytesWritten;
      } finally {
        await file.close();
      }
    },
  }),
  open_files: defineFunction({
    summary: 'Give each open file, with the IDs of the processes that hold it.',
    params: { by_pid: p.bool('Give each process ID with its files instead').default(false) },
    async run(a) {
      const isFile = (target: string): boolean => target.startsWith('/') && !target.endsWith(' (deleted)');
      const held = Array.from(
        await openFilesByProcess(),
        ([pid, all]) => [pid, [...all].filter(isFile).sort()] as const,
      );
      if (a.by_pid) return new Dict(held);
      const holders = new Map<string, number[]>();
      for (const [pid, files] of held) for (const file of files) holders.set(file, [...(holders.get(file) ?? []), pid]);
      return new Dict(holders);
    },
  }),
};
