import type { Context } from '../../plugin/context.js';
import type { Args } from '../../plugin/params.js';
import { explained, mappingOf, perform, whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { statOf } from '../../system/files/inspect.js';
import { followLinks } from '../../system/files/paths.js';
import { which } from '../../system/which.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { arrayOn, assembleCommand, createCommand, examine, listArrays, raidParams, scan } from './arrays.js';

/** These options describe a new array. `mdadm` refuses them for one that it is to assemble. */
const CREATE_ONLY: readonly string[] = ['spare-devices', 'chunk', 'layout', 'size', 'assume-clean', 'bitmap', 'name'];

/** `mdadm` lists an array under any one of its names. Without it there is none, as in a dry run before its package. */
async function findArray(ctx: Context, name: string): Promise<Dict | undefined> {
  const arrays = which('mdadm') ? await listArrays(ctx) : [];
  const found = Array.from(arrays).find(([device]) => followLinks(str(device)) === followLinks(name));
  return found && mappingOf(found[1]);
}

/** An array that lacks too many of its devices is listed, though it cannot be read. */
async function isInactive(ctx: Context, name: string): Promise<boolean> {
  const lines = (await scan(ctx)).filter((line) => line.startsWith('INACTIVE'));
  return lines.some((line) => followLinks(arrayOn(line) ?? '') === followLinks(name));
}

/** Tells apart the devices that are not there, that are part of no array, and that are part of the arrays with `uuids`. */
async function sortDevices(
  ctx: Context,
  devices: readonly string[],
): Promise<Record<'missing' | 'blank' | 'members' | 'uuids', string[]>> {
  const [missing, blank, members, uuids]: [string[], string[], string[], string[]] = [[], [], [], []];
  for (const device of devices) {
    const exists = device !== 'missing' && statOf(device) !== undefined;
    const uuid = exists && which('mdadm') ? (await examine(ctx, device)).get('MD_UUID') : undefined;
    (uuid === undefined ? (exists ? blank : missing) : members).push(device);
    if (uuid !== undefined) uuids.push(str(uuid));
  }
  return { missing, blank, members, uuids: [...new Set(uuids)].sort() };
}

/** Adds the devices to the array, and says so in the report of what went before. */
async function addDevices(ctx: Context, name: string, devices: string[], before: Report): Promise<Report> {
  let { result, comment } = before;
  const added: string[] = [];
  for (const device of devices) {
    const reason = await whyFailed(() => perform(ctx, 'raid.add', [name, device]));
    if (reason === undefined) added.push(device);
    else result = false;
    comment +=
      reason === undefined
        ? ` Added new device ${device} to ${name}.\n`
        : ` Unable to add ${device} to ${name}: ${reason}\n`;
  }
  return { result, comment, changes: added.length > 0 ? before.changes.set('added', added) : before.changes };
}

async function start(ctx: Context, name: string, verb: string, call: () => Promise<unknown>): Promise<Report> {
  await explained(`Raid ${name} failed to be ${verb}: `, call());
  const changes = (await findArray(ctx, name)) ?? dict({ device: name });
  const reason = await whyFailed(() => perform(ctx, 'raid.save_config', []));
  if (reason === undefined) return succeeded(`Raid ${name} ${verb}.`, changes);
  return { result: false, comment: `Raid ${name} ${verb}, but not saved for the next boot: ${reason}`, changes };
}

async function planPresent(
  { name, level, devices, metadata, kwargs }: Args<typeof raidParams>,
  ctx: Context,
): Promise<Plan> {
  const [array, { missing, blank, members, uuids }] = [await findArray(ctx, name), await sortDevices(ctx, devices)];
  const [uuid, running] = [uuids[0], array && str(array.get('uuid') ?? null)];
  if (uuids.length > 1)
    return impossible(`Devices are a mix of RAID constituents with multiple MD_UUIDs: ${repr(uuids)}.`);
  if (uuid && running && uuid !== running)
    return impossible(`Devices MD_UUIDs: ${uuid} differs from present RAID uuid ${running}.`);
  const lacking = missing.length > 0 ? ` Missing devices: ${repr(missing)}` : '';
  const planWith = (would: string, toAdd: string[], first: () => Promise<Report> | Report): Plan =>
    pending(
      `${would}${toAdd.length > 0 ? ` New devices will be added: ${repr(toAdd)}` : ''}${lacking}`,
      dict(),
      async () => {
        const report = await addDevices(ctx, name, toAdd, await first());
        return { ...report, comment: report.comment + lacking };
      },
    );
  if (array) {
    if (await isInactive(ctx, name))
      return impossible(
        `Raid ${name} is inactive. Stop it with 'mdadm --stop ${name}', and this state will assemble it.${lacking}`,
      );
    const present = `Raid ${name} already present.`;
    return blank.length > 0 ? planWith(present, blank, () => succeeded(present)) : settled(present + lacking);
  }
  if (uuid) {
    const options = new Dict(Array.from(kwargs).filter(([key]) => !CREATE_ONLY.includes(str(key))));
    return planWith(`Raid will be assembled with: ${repr(assembleCommand(name, members, options))}`, blank, () =>
      start(ctx, name, 'assembled', () => perform(ctx, 'raid.assemble', [name, members], options)),
    );
  }
  if (blank.length === 0) return impossible(`All devices are missing: ${repr(missing)}.`);
  // A device keeps its place, since that decides which others it mirrors.
  const slots = devices.map((device) => (blank.includes(device) ? device : 'missing'));
  return planWith(
    `Raid will be created with: ${createCommand(name, level, slots, metadata, kwargs).join(' ')}`,
    [],
    () => start(ctx, name, 'created', () => perform(ctx, 'raid.create', [name, level, slots, metadata], kwargs)),
  );
}

export const states: StateTable = {
  present: defineState({
    summary:
      'Make sure that an array runs with these devices. It is assembled if any was part of one, and else created.',
    params: raidParams,
    plan: planPresent,
  }),
  absent: defineState({
    summary: 'Make sure that an array does not exist. Its data is lost.',
    params: { name: raidParams.name },
    plan: async ({ name }, ctx) => {
      if (!(await findArray(ctx, name))) return settled(`Raid ${name} already absent`);
      return pending(`Raid ${name} is set to be destroyed`, dict(), async () => {
        await explained(`Raid ${name} failed to be destroyed: `, perform(ctx, 'raid.destroy', [name]));
        return succeeded(`Raid ${name} has been destroyed`, dict({ destroyed: name }));
      });
    },
  }),
};
