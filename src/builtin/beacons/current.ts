import { readSavedSetting, saveSetting } from '../../config/saved.js';
import type { Context } from '../../plugin/context.js';
import { askRunning, mappingOf } from '../../plugin/perform.js';
import { combinedSetting, type Omissions } from '../../plugin/settings.js';
import { equal } from '../../value/compare.js';
import { Dict, dict, type Value } from '../../value/value.js';

const SAVED = { file: 'beacons.conf', key: 'beacons' };

/** A minion's beacons, to read and to change. */
export interface CurrentBeacons {
  /** These beacons are from the config or were added since. They win over pillar's. */
  readonly own: Dict;
  readonly fromPillar: Dict;
  readonly all: Dict;
  /** The reason why this beacon cannot be changed, if there is one. */
  refusal(verb: string, name: string): string | undefined;
  /** The change is made in the running daemon. A config of None deletes the beacon. */
  set(name: Value, config: Value): Promise<void>;
  isSaved(): Promise<boolean>;
  /** The result is the path of the saved file. */
  save(): Promise<string>;
}

/** The beacons of the running daemon or, if there is none, those that it will start with. */
export async function openBeacons(ctx: Context): Promise<CurrentBeacons> {
  const { opts } = ctx;
  const configured = (omit: Omissions): Dict => mappingOf(combinedSetting(ctx, 'beacons', omit));
  const current = async (): Promise<Dict> => {
    const live = await ctx.node.askDaemon('beacons.list');
    return live instanceof Dict ? live : configured({ omit_master: true, omit_pillar: true });
  };
  const [own, fromPillar] = [await current(), configured({ omit_opts: true })];
  return {
    ...{ own, fromPillar, all: new Dict(fromPillar).update(own) },
    refusal: (verb, name) =>
      fromPillar.has(name) && !own.has(name)
        ? `Cannot ${verb} beacon item ${name}, it is configured in pillar.`
        : undefined,
    set: async (name, config) => void (await askRunning(ctx, 'beacons.set', dict({ name, config }))),
    isSaved: async () => equal((await readSavedSetting(opts, SAVED)) ?? new Dict(), own),
    save: async () => saveSetting(opts, SAVED, await current()),
  };
}
