import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { dict } from '../../value/value.js';
import { isKeyData } from './authorized-keys.js';
import {
  checkWantedHost,
  configOf,
  describeChange,
  describeHostKeys,
  type HostKey,
  KnownHosts,
  knownHostParams,
  type WantedHost,
} from './known-hosts.js';

const { hostname: name, ...others } = knownHostParams;

function savedComment(a: WantedHost, [first]: readonly HostKey[]): string {
  const saved = `saved to ${configOf(a)}`;
  if (a.key) return `${a.hostname}'s key ${saved} (key: ${a.key})`;
  if (a.fingerprint) return `${a.hostname}'s key ${saved} (fingerprint: ${a.fingerprint})`;
  return a.enc ? `${a.hostname}'s ${a.enc} key ${saved} (key: ${first?.key})` : `${a.hostname}'s key(s) ${saved}`;
}

export const states: StateTable = {
  present: defineState({
    summary: "Make sure that a host's key is in a list of known hosts.",
    params: { name, ...others },
    plan: async (given, ctx, { warn }) => {
      const a = { ...given, hostname: given.name };
      checkWantedHost(a);
      if (a.key && a.fingerprint) warn("The argument 'fingerprint' has no effect when 'key' is given.");
      if (a.key && !isKeyData(a.key)) warn("The argument 'key' is not a public key, so ssh will pass over this entry.");
      const [hosts, config] = [await KnownHosts.of(a), configOf(a)];
      const old = hosts.keysOf(a);
      const plan = pending(
        `Key for ${a.name} is set to be ${old.length > 0 ? 'updated in' : 'added to'} ${config}`,
        dict(),
        async () => {
          const keys = await hosts.ensure(ctx, a);
          if (!keys) return succeeded(`${a.name} already exists in ${config}`);
          return succeeded(savedComment(a, keys), describeChange(a, old, keys));
        },
      );
      // A dry run does not ask the host whether its keys have changed.
      return hosts.has(a) ? { ...plan, predicted: succeeded(`Host ${a.name} is already in ${config}`) } : plan;
    },
  }),
  absent: defineState({
    summary: 'Make sure that a host is not in a list of known hosts.',
    params: { name, user: others.user, config: others.config },
    plan: async (a) => {
      const [hosts, host] = [await KnownHosts.of(a), { hostname: a.name, port: null }];
      const old = hosts.keysOf(host);
      if (old.length === 0) return settled('Host is already absent');
      return pending(`Key for ${a.name} is set to be removed from ${configOf(a)}`, dict(), async () =>
        succeeded(
          `${await hosts.replace(host, null, [])} updated.`,
          dict({ old: describeHostKeys(old, null), new: null }),
        ),
      );
    },
  }),
};
