import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { fingerprint, readKeyFile } from '../../protocol/crypto/keys.js';

function fingerprintOf(file: string, summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { hash_type: p.str('The algorithm; by default the `hash_type` option').optional() },
    run: async (a, { opts }) => {
      const pem = await readKeyFile(join(opts.get('pki_dir'), file));
      return pem === undefined ? '' : fingerprint(pem, a.hash_type ?? opts.get('hash_type'));
    },
  });
}

export const functions: FunctionTable = runningIn('daemon', {
  finger: fingerprintOf('minion.pub', "Give the fingerprint of the minion's public key."),
  finger_master: fingerprintOf('minion_master.pub', "Give the fingerprint of the master's key, as the minion has it."),
  rotate: defineFunction({
    summary: 'Give the minion a new key, which its old one vouches for, and give the new fingerprint.',
    params: {},
    examples: ["salt --deliver-within=30d '*' key.rotate"],
    run: async (_, { node, opts }) => {
      if (!node.rotateKey) throw new CommandError('key.rotate needs a minion that has a master.');
      return fingerprint(await node.rotateKey(), opts.get('hash_type'));
    },
  }),
});
