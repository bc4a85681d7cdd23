import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { textWithout } from '../../system/command/tool.js';
import { Dict, dict } from '../../value/value.js';
import { HostsFile, hostParams } from './hosts-file.js';

const { ip, name: alias, comment } = hostParams;

async function edit(ctx: Context, change: (hosts: HostsFile) => unknown): Promise<true> {
  const hosts = new HostsFile(ctx);
  if (change(hosts) !== false) await hosts.save();
  return true;
}

export const functions: FunctionTable = {
  list_hosts: defineFunction({
    summary: 'Give the names of each address in the hosts file, and its comment lines.',
    params: {},
    run: (_, ctx) => {
      const hosts = new HostsFile(ctx);
      const listed = new Dict();
      let comments = 0;
      for (const line of hosts.lines) {
        if (line.ip === undefined) {
          if (line.text.includes('#')) listed.set(`comment-${comments++}`, [line.text.trim()]);
        } else if (line.comment || !listed.has(line.ip)) {
          listed.set(line.ip, dict({ aliases: hosts.namesOf(line.ip), comment: line.comment || undefined }));
        }
      }
      return listed;
    },
  }),
  get_ip: defineFunction({
    summary: "Give a name's first address in the hosts file, or an empty text.",
    params: { host: p.str('The host name') },
    run: (a, ctx) => new HostsFile(ctx).addressesOf(a.host)[0] ?? '',
  }),
  get_alias: defineFunction({
    summary: "List an address's names in the hosts file.",
    params: { ip },
    run: (a, ctx) => new HostsFile(ctx).namesOf(a.ip),
  }),
  has_pair: defineFunction({
    summary: 'Tell whether an address has these names in the hosts file.',
    params: { ip, alias: p.strings('The names') },
    run: (a, ctx) => {
      const names = new HostsFile(ctx).namesOf(a.ip);
      return a.alias.every((name) => names.includes(name));
    },
  }),
  add_host: defineFunction({
    summary: 'Give an address one more name in the hosts file.',
    params: { ip, alias },
    examples: ["salt '*' hosts.add_host 10.0.0.5 db.internal"],
    run: (a, ctx) => edit(ctx, (hosts) => hosts.add(a.ip, a.alias)),
  }),
  rm_host: defineFunction({
    summary: 'Take a name from an address in the hosts file.',
    params: { ip, alias },
    run: (a, ctx) => edit(ctx, (hosts) => hosts.remove(a.ip, a.alias)),
  }),
  set_host: defineFunction({
    summary: "Replace an address's names in the hosts file.",
    params: {
      ip,
      alias: textWithout('The names, with spaces between', /[#\n\r\0]/, "be one line without '#'"),
      comment,
    },
    run: (a, ctx) => edit(ctx, (hosts) => hosts.setNames(a.ip, a.alias.match(/\S+/g) ?? [], a.comment)),
  }),
  set_comment: defineFunction({
    summary: "Set the comment on an address's line. Gives False if there is no such line.",
    params: { ip, comment },
    run: (a, ctx) =>
      new HostsFile(ctx).namesOf(a.ip).length > 0 && edit(ctx, (hosts) => hosts.setComment(a.ip, a.comment ?? '')),
  }),
};
