import { p } from '../../plugin/params.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { safe, textWithout } from '../../system/command/tool.js';
import { Dict, dict } from '../../value/value.js';
import { HostsFile, hostParams } from './hosts-file.js';

const { name } = hostParams;
const ip = safe.list(safe.word('The addresses'));

/** Trees give several names in one text, with spaces between. */
const names = textWithout('The host name', /^\s*$|[#\n\r\0]/, "be one line of names without '#'");

function byAddress(addresses: readonly string[], text: string): Dict | undefined {
  return addresses.length > 0 ? new Dict(addresses.map((address) => [address, [text]])) : undefined;
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that the hosts file gives a name these addresses.',
    params: {
      name: names,
      ip,
      comment: hostParams.comment.default(''),
      clean: p.bool('Take the name from every other address').default(false),
    },
    plan: (a, ctx, { warn }) => {
      const hosts = new HostsFile(ctx);
      const each = a.name.trim().split(/\s+/);
      const others = [...new Set(each.flatMap((one) => hosts.addressesOf(one)))].filter((at) => !a.ip.includes(at));
      const added = a.ip.filter((at) => each.filter((one) => hosts.add(at, one)).length > 0);
      const noted = a.ip.filter((at) => a.comment && hosts.setComment(at, a.comment));
      const removed = others.filter((at) => a.clean && each.filter((one) => hosts.remove(at, one)).length > 0);
      for (const at of a.clean ? [] : others) {
        warn(
          `Host ${a.name} present for IP address ${at}. To get rid of this warning, either run this state with ` +
            `'clean' set to True to remove ${a.name} from ${at}, or add ${at} to the 'ip' argument.`,
        );
      }
      const kept = a.ip.filter((at) => !added.includes(at) && !noted.includes(at));
      const comment = (dryRun: boolean): string =>
        [
          ...kept.map((at) => `Host ${a.name} (${at}) already present`),
          ...added.map((at) => (dryRun ? `Host ${a.name} (${at}) would be added` : `Added host ${a.name} (${at})`)),
          ...noted.map((at) =>
            dryRun ? `Comment for ${at} (${a.comment}) would be added` : `Set comment for host ${at} (${a.comment})`,
          ),
          ...removed.map((at) =>
            dryRun ? `Host ${a.name} (${at}) would be removed` : `Removed host ${a.name} (${at})`,
          ),
        ].join('\n');
      const changes = dict({
        added: byAddress(added, a.name),
        comment_added: byAddress(noted, a.comment ?? ''),
        removed: byAddress(removed, a.name),
      });
      if (changes.size === 0) return settled(comment(false));
      return pending(comment(true), changes, () => hosts.save().then(() => succeeded(comment(false), changes)));
    },
  }),
  absent: defineState({
    summary: 'Make sure that the hosts file does not give a name these addresses.',
    params: { name, ip },
    plan: (a, ctx) => {
      const hosts = new HostsFile(ctx);
      const removed = a.ip.filter((at) => hosts.remove(at, a.name));
      const comment = (removal: (pair: string) => string): string =>
        a.ip
          .map((at) => (removed.includes(at) ? removal(`${a.name} (${at})`) : `Host ${a.name} (${at}) already absent`))
          .join('\n');
      const done = comment((pair) => `Removed host ${pair}`);
      if (removed.length === 0) return settled(done);
      const predicted = comment((pair) => `Host ${pair} needs to be removed`);
      return pending(predicted, dict(), () => hosts.save().then(() => succeeded(done, dict({ host: a.name }))));
    },
  }),
  only: defineState({
    summary: 'Make sure that an address has exactly these names in the hosts file.',
    params: {
      name: hostParams.ip,
      hostnames: safe.list(textWithout('The names', /[#\n\r\0]/, "be names without '#'")),
    },
    plan: (a, ctx) => {
      const hosts = new HostsFile(ctx);
      const wanted = a.hostnames.join(' ').match(/\S+/g) ?? [];
      const [old, next] = [hosts.namesOf(a.name).join(' '), wanted.join(' ')];
      if (old === next) return settled(`IP address ${a.name} already set to "${next}"`);
      hosts.setNames(a.name, wanted, null);
      const change = `${a.name} from "${old}" to "${next}"`;
      return pending(`Would change ${change}`, dict(), async () => {
        await hosts.save();
        return succeeded(`successfully changed ${change}`, dict().set(a.name, dict({ old, new: next })));
      });
    },
  }),
};
