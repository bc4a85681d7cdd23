import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { CommandError, undefinedIfMissing } from '../../core/errors.js';
import type { Context, MasterLink } from '../../plugin/context.js';
import { matchesSelf } from '../../plugin/self-match.js';
import { pack } from '../../protocol/codec.js';
import { unpackStored } from '../../protocol/stored.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

/** The keys with which Salt wraps an entry that only some minions may read. */
export const ACL_MARK = '__saltmine_acl__';
export const ACL_DATA = '__data__';

const FORMAT_VERSION = 1;

/** The mine is kept on the master, or in a file on a masterless minion. */
export interface Mine {
  get(target: Value, targetType: string, functions: Value): Promise<Value>;
  store(entries: Dict, clear: boolean): Promise<unknown>;
  delete(name: string): Promise<unknown>;
  flush(): Promise<unknown>;
}

export function mineOf(ctx: Context): Mine {
  return ctx.master ? masterMine(ctx.master, ctx.signal) : localMine(ctx);
}

function masterMine(master: MasterLink, signal: AbortSignal): Mine {
  return {
    get: (tgt, tgt_type, fun) => master.request('_mine_get', dict({ tgt, fun, tgt_type }), signal),
    store: async (data, clear) => {
      if ((await master.request('_mine', dict({ data, clear }), signal)) !== '') return;
      throw new CommandError(
        "The master refused the entries, as it does when a minion's mine is too large. See its log.",
      );
    },
    delete: (fun) => master.request('_mine_delete', dict({ fun }), signal),
    flush: () => master.request('_mine_flush', dict(), signal),
  };
}

function localMine(ctx: Context): Mine {
  const folder = ctx.opts.get('cachedir');
  const path = join(folder, 'mine.p');
  const save = async (entries: Dict): Promise<void> => {
    await mkdir(folder, { recursive: true });
    await writeAtomic(path, pack(dict({ version: FORMAT_VERSION, entries })), { mode: 0o600 });
  };
  return {
    get: async (target, targetType, functions) => {
      if (!matchesSelf(ctx, target, targetType)) return new Dict();
      const [entries, listed] = [await load(path), sequenceOf(functions)];
      const names = listed ?? str(functions).split(',');
      const own = (name: Value): Dict =>
        new Dict(entries.has(name) ? [[ctx.opts.get('id'), unwrap(entries.get(name))]] : []);
      if (!listed && names.length === 1) return own(functions);
      return new Dict(names.filter((name) => entries.has(name)).map((name) => [name, own(name)]));
    },
    store: async (entries, clear) => save(clear ? entries : (await load(path)).update(entries)),
    delete: async (name) => save(new Dict([...(await load(path))].filter(([key]) => key !== name))),
    flush: () => save(new Dict()),
  };
}

function unwrap(entry: Value = null): Value {
  return entry instanceof Dict && entry.has(ACL_MARK) ? (entry.get(ACL_DATA) ?? null) : entry;
}

async function load(path: string): Promise<Dict> {
  const bytes = await readFile(path).catch(undefinedIfMissing);
  if (!bytes) return new Dict();
  const stored = unpackStored(bytes, false);
  const entries = stored instanceof Dict && stored.get('version') === FORMAT_VERSION && stored.get('entries');
  if (entries instanceof Dict) return entries;
  throw new CommandError(`${path} is not a mine that this release can read. Run mine.flush, then mine.update.`);
}
