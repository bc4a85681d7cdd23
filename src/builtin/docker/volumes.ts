import type { FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { explained, whyFailed } from '../../plugin/perform.js';
import { defineState, failed, impossible, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { Dict, dict } from '../../value/value.js';
import { dockerFunction, Engine, filtersOf, pathOf, textAt, undefinedIfAbsent } from './engine.js';
import { textPairs } from './options.js';
import { withoutSecrets } from './secrets.js';

const name = p.str("The volume's name");

const volumeParams = {
  name,
  driver: p.str('Its driver; by default `local`').optional(),
  driver_opts: new Param("The driver's options, for a new volume", 'mapping', textPairs).optional(),
};

export async function inspectVolume(engine: Engine, volume: string): Promise<Dict> {
  return engine.get(pathOf('volumes', volume));
}

function create(engine: Engine, a: Args<typeof volumeParams>): Promise<Dict> {
  return engine.post('/volumes/create', { body: dict({ Name: a.name, Driver: a.driver, DriverOpts: a.driver_opts }) });
}

async function remove(engine: Engine, volume: string): Promise<boolean> {
  await engine.json('DELETE', pathOf('volumes', volume));
  return true;
}

export const volumeFunctions: FunctionTable = {
  volumes: dockerFunction(
    'Describe the volumes.',
    { filters: p.dict("The engine's filters, such as `{dangling: true}`").optional() },
    (engine, a) => engine.get('/volumes', { filters: filtersOf(a.filters) }),
  ),
  inspect_volume: dockerFunction('Describe a volume.', { name }, (engine, a) => inspectVolume(engine, a.name)),
  create_volume: dockerFunction('Create a volume.', volumeParams, async (engine, a) =>
    withoutSecrets(await create(engine, a)),
  ),
  remove_volume: dockerFunction('Remove a volume, with its data.', { name }, (engine, a) => remove(engine, a.name)),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a volume exists.',
    params: { ...volumeParams, force: p.bool('Replace a volume of another driver, and lose its data').default(false) },
    plan: (a, ctx, site) => {
      const engine = new Engine(ctx);
      return planObject(site, inspectVolume(engine, a.name).catch(undefinedIfAbsent), (found) => {
        const driver = textAt(found, 'Driver');
        if (found && (a.driver ?? driver) === driver) return settled(`Volume '${a.name}' already exists.`);
        if (found && !a.force) {
          const fault = `does not match specified driver ('${a.driver}') and force is False`;
          return impossible(`Driver for existing volume '${a.name}' ('${driver}') ${fault}`);
        }
        const would = found ? `replaced with a new one using the driver '${a.driver}'` : 'created';
        return pending(`The volume '${a.name}' will be ${would}`, new Dict(), async () => {
          const removed = found && (await explained(`Failed to remove volume '${a.name}': `, remove(engine, a.name)));
          const changes = dict({ removed });
          const reason = await whyFailed(async () => changes.set('created', withoutSecrets(await create(engine, a))));
          return reason ? failed(`Failed to create volume '${a.name}': ${reason}`, changes) : succeeded('', changes);
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a volume does not exist.',
    params: { name, driver: p.ignored('A volume is found by its name alone.') },
    plan: ({ name: volume }, ctx, site) => {
      const engine = new Engine(ctx);
      return planObject(site, inspectVolume(engine, volume).catch(undefinedIfAbsent), (found) => {
        if (!found) return settled(`Volume '${volume}' already absent`);
        return pending(`The volume '${volume}' will be removed`, new Dict(), async () => {
          const removed = await explained(`Failed to remove volume '${volume}': `, remove(engine, volume));
          return succeeded('', dict({ removed }));
        });
      });
    },
  }),
};
