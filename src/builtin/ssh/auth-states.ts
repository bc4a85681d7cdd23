import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, type Plan, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { MissingSourceError } from '../../system/files/sources.js';
import { Dict, dict } from '../../value/value.js';
import {
  AuthorizedKeys,
  fullKeyType,
  isKeyData,
  keyParams,
  keysFromSource,
  type PublicKey,
  parseKeyLine,
} from './authorized-keys.js';

const params = {
  name: p.str('The key alone, or a whole line of authorized_keys'),
  ...keyParams,
  source: p.str('A file of keys, in place of the name').optional(''),
};
type Given = Args<typeof params>;

const WORDS = { add: { verb: 'added', change: 'New' }, update: { verb: 'updated', change: 'Updated' } };

/** What a whole line says comes before the state's other arguments. */
function keyFrom(text: string, a: Given): PublicKey {
  const line = parseKeyLine(text);
  const [, key = '', comment] = /^(\S*)\s*(.*)$/s.exec(text.trim()) ?? [];
  if (/[\n\r\0]/.test(text.trim()) || !(line || isKeyData(key))) {
    throw new CommandError('Invalid public ssh key, most likely has spaces or invalid syntax');
  }
  return {
    enc: fullKeyType(line?.enc ?? a.enc),
    key: line?.key ?? key,
    comment: (line ? line.comment : comment) || (a.comment ?? ''),
    options: line?.options.length ? line.options : a.options,
  };
}

async function wantedKeys(ctx: Context, a: Given, saltenv: string): Promise<PublicKey[]> {
  return a.source ? keysFromSource(ctx, a.source, saltenv, a.options) : [keyFrom(a.name, a)];
}

function saving(file: AuthorizedKeys, predicted: string, comment: string, changes: Dict): Plan {
  return pending(predicted, dict(), () => file.save().then(() => succeeded(comment, changes)));
}

function alreadyPresent(key: string, user: string): string {
  return `The authorized host key ${key} is already present for user ${user}`;
}

export const states: StateTable = {
  present: defineState({
    summary: "Make sure that a key is among a user's authorized keys.",
    params,
    toleratesUnknown: true,
    plan: async (a, ctx, { saltenv }) => {
      const keys = await wantedKeys(ctx, a, saltenv).catch((error: unknown) => {
        if (!(error instanceof MissingSourceError)) throw error;
        throw new CommandError(`Failed to add the ssh key. Source file ${redactUrl(a.source ?? '')} is missing`);
      });
      const file = await AuthorizedKeys.of(a.user, a.config);
      const edits = keys.map((key) => ({ ...key, status: file.set(key) })).filter(({ status }) => status !== 'exists');
      const name = a.source ? a.name : String(keys[0]?.key);
      if (edits.length === 0) {
        const comment = alreadyPresent(name, a.user);
        return settled(comment, a.source ? `All host keys in file ${a.source} are already present` : comment);
      }
      const { verb, change } = WORDS[edits.some(({ status }) => status === 'update') ? 'update' : 'add'];
      const predicted = a.source
        ? edits.map(({ status, key }) => `Set to ${status}: ${key}\n`).join('')
        : `Key ${name} for user ${a.user} is set to be ${verb}`;
      const comment = `The authorized host key ${name} for user ${a.user} was ${verb}`;
      return saving(file, predicted, comment, dict().set(name, change));
    },
  }),
  absent: defineState({
    summary: "Make sure that a key is not among a user's authorized keys.",
    params,
    plan: async (a, ctx, { saltenv, warn }) => {
      const file = await AuthorizedKeys.of(a.user, a.config);
      const allAbsent = `All host keys in file ${a.source} are already absent`;
      const named = parseKeyLine(a.name)?.key ?? a.name.trim().replace(/\s.*/s, '');
      let keys = [named];
      try {
        if (a.source) keys = (await wantedKeys(ctx, a, saltenv)).map(({ key }) => key);
      } catch (error) {
        // Trees delete the file of a revoked key, and keep the state.
        if (!(error instanceof MissingSourceError)) throw error;
        warn(`No key was removed. ${error.message}`);
        return settled('', allAbsent);
      }
      const removed = keys.filter((key) => file.remove(key));
      if (removed.length === 0) {
        return settled('Key not present', a.source ? allAbsent : 'Key is already absent');
      }
      const name = a.source ? a.name : String(removed[0]);
      const predicted = a.source
        ? removed.map((key) => `Set to remove: ${key}\n`).join('')
        : `Key ${name} for user ${a.user} is set for removal`;
      return saving(file, predicted, 'Key removed', dict().set(name, 'Removed'));
    },
  }),
  manage: defineState({
    summary: "Make sure that a user's authorized keys are exactly these.",
    params: { ...params, name: p.str('Not used'), ssh_keys: p.strings('The keys, each alone or as a whole line') },
    toleratesUnknown: true,
    plan: async (a, ctx, { saltenv }) => {
      const keys = a.source ? await wantedKeys(ctx, a, saltenv) : a.ssh_keys.map((text) => keyFrom(text, a));
      const file = await AuthorizedKeys.of(a.user, a.config);
      const wanted = new Set(keys.map(({ key }) => key));
      const surplus = file.keys.filter(({ key }) => !wanted.has(key) && file.remove(key));
      const changes = new Dict(surplus.map(({ key }) => [key, 'Key removed']));
      const predicted = surplus.map(({ key }) => `${key} Key set for removal`);
      const kept: string[] = [];
      for (const key of keys) {
        const status = file.set(key);
        if (status === 'exists') {
          kept.push(alreadyPresent(key.key, a.user));
          predicted.push(alreadyPresent(key.key, a.user));
        } else {
          changes.set(key.key, WORDS[status].change);
          predicted.push(`Key ${key.key} for user ${a.user} is set to be ${WORDS[status].verb}`);
        }
      }
      return changes.size === 0
        ? settled(kept.join('\n'))
        : saving(file, predicted.join('\n'), kept.join('\n'), changes);
    },
  }),
};
