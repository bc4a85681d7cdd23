/** The operator's commands for what the master stores of each minion. */

import { ArgumentError } from '../../../core/errors.js';
import { textField } from '../../../protocol/operator/messages.js';
import type { MinionDataKind, Store } from '../../../store/store.js';
import { Dict, type Value } from '../../../value/value.js';
import type { Caller } from '../../jobs/caller.js';
import { type Targets, targetOf } from '../../jobs/targets.js';
import { sharedWithAll } from '../../routes/mine.js';

interface Parts {
  readonly store: Store;
  readonly targets: Targets;
}

function kindIn(body: Dict): MinionDataKind | 'mine' {
  const kind = body.get('kind');
  if (kind === 'grains' || kind === 'pillar' || kind === 'mine') return kind;
  throw new ArgumentError('The master stores grains, pillar and mine for each minion, and nothing else.');
}

/** Pairs of an ID and its data, which is None where there is none. */
export async function* readMinionData({ store, targets }: Parts, _: Caller, body: Dict): AsyncGenerator<Value> {
  const kind = kindIn(body);
  for (const id of await targets.proven(targetOf(body))) {
    yield [id, kind === 'mine' ? await store.mine.byMinion(id) : ((await store.minions.data(id))[kind] ?? null)];
  }
}

/** With `fun`, only that entry of the mine goes. */
export async function clearMinionData({ store, targets }: Parts, _: Caller, body: Dict): Promise<Value> {
  const kind = kindIn(body);
  const ids = await targets.proven(targetOf(body));
  await Promise.all(
    ids.map((id) =>
      kind === 'mine' ? store.mine.remove(id, textField(body, 'fun')) : store.minions.clearData(id, kind),
    ),
  );
  return ids;
}

/** Pillar templates call this, so an entry with an `allow_tgt` stays hidden. */
export async function readMine({ store, targets }: Parts, _: Caller, body: Dict): Promise<Value> {
  const owners = new Set(await targets.proven(targetOf(body)));
  const found = new Dict();
  for (const [id, entry] of await store.mine.byFunction(textField(body, 'fun') ?? '')) {
    const data = owners.has(id) ? sharedWithAll(entry) : undefined;
    if (data !== undefined) found.set(id, data);
  }
  return found;
}
