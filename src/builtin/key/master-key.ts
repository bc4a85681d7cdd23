import { resolve } from 'node:path';
import { fleetOf } from '../../client/fleet-calls.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { fingerprint } from '../../protocol/crypto/keys.js';
import {
  GET_MASTER_KEYS,
  type MasterKeyStatus,
  RETIRE_MASTER_KEYS,
  ROTATE_MASTER_KEY,
} from '../../protocol/operator/commands.js';
import { Dict, dict } from '../../value/value.js';

const ADVICE = {
  stock:
    "Salt: copy the master's new public key over its minion_master.pub, correct any master_finger, and restart it.",
  ours: 'Saltpan: it moves when it is next online, even after retirement. If it is online, it is too old: upgrade it.',
  unseen: 'Never seen: it moves by itself if it is a Saltpan that has key.rotate.',
};

function shown(pem: string, { opts }: Context): string {
  return fingerprint(pem, opts.get('hash_type'));
}

function advised({ behind }: MasterKeyStatus): Dict {
  return new Dict(Array.from(behind, ([id, kind]) => [id, ADVICE[kind]]));
}

export const runners: FunctionTable = {
  rotate: defineFunction({
    summary: 'Give the master a new key. It goes on serving the old ones until `master_key.retire`.',
    params: {
      signing_key: p
        .str("Under `master_use_pubkey_signature`, the signing key's file if it is not in `pki_dir`.")
        .optional(),
    },
    examples: ['salt-run master_key.rotate'],
    run: async ({ signing_key: path }, ctx) => {
      const pem = await fleetOf(ctx).ask(ROTATE_MASTER_KEY, { signingKey: path === null ? undefined : resolve(path) });
      const comment =
        'Connected minions are moving. See salt-run master_key.status, then run salt-run master_key.retire.';
      return dict({ key: shown(pem, ctx), comment });
    },
  }),
  status: defineFunction({
    summary: 'Show the keys that the master serves, and how to move each minion that has not used the newest.',
    params: {},
    examples: ['salt-run master_key.status'],
    run: async (_, ctx) => {
      const status = await fleetOf(ctx).ask(GET_MASTER_KEYS, {});
      const keys = status.keys.map((pem) => shown(pem, ctx));
      return dict({ key: keys.at(-1), old_keys: keys.slice(0, -1), not_moved: advised(status) });
    },
  }),
  retire: defineFunction({
    summary: "Stop serving the master's old keys, and make the newest its `master.pem`.",
    params: { force: p.bool('Do so even though some minions have not moved.').default(false) },
    examples: ['salt-run master_key.retire'],
    run: async ({ force }, ctx) => {
      const status = await fleetOf(ctx).ask(RETIRE_MASTER_KEYS, { force });
      return dict({ retired: status.keys.map((pem) => shown(pem, ctx)), not_moved: advised(status) });
    },
  }),
};
