import { fleetOf, gather, gatherFromAll, storedData } from '../client/fleet-calls.js';
import { describeDenial, explainDenial } from '../client/silence.js';
import { SALT_VERSION, saltpanRelease } from '../core/version.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { type Args, p } from '../plugin/params.js';
import { LIST_DENIED, LIST_PRESENCE, REMOVE_KEYS } from '../protocol/operator/commands.js';
import { str } from '../value/repr.js';
import { Dict, dict, Float, sequenceOf } from '../value/value.js';

const pingParams = {
  tgt: p.any('Which minions to ask.').default('*'),
  tgt_type: p.str('The kind of target.').default('glob'),
  timeout: p.number("Seconds to wait for an answer; the default is the master's.").optional(),
  gather_job_timeout: p
    .number("Further seconds for a minion that may be busy; the default is the master's.")
    .optional(),
};

async function ping(args: Args<typeof pingParams>, ctx: Context): Promise<{ up: string[]; down: string[] }> {
  const { returns, silent } = await gather(ctx, {
    target: { expression: args.tgt, type: args.tgt_type },
    fun: 'test.ping',
    arg: [],
    timeout: args.timeout || ctx.opts.get('timeout'),
    extra: dict({ gather_job_timeout: args.gather_job_timeout ? new Float(args.gather_job_timeout) : undefined }),
  });
  return { up: returns.map(({ id }) => id), down: [...silent] };
}

async function warnOfDenials(ctx: Context, ids: readonly string[]): Promise<void> {
  // This is only a hint, which a master of an earlier release cannot give.
  const denied = await fleetOf(ctx)
    .ask(LIST_DENIED, {})
    .catch(() => []);
  for (const id of denied) if (ids.includes(id)) ctx.log.warn(describeDenial(id));
}

/** Salt has several names for each of the two lists. */
function presenceList(wanted: boolean): FunctionSpec {
  return defineFunction({
    summary: `List the accepted minions that are ${wanted ? '' : 'not '}connected. Only those that the master cannot see are pinged.`,
    params: {
      subset: p.strings('Consider only these IDs.').optional(),
      show_ip: p
        .bool('Give each connected minion with the first address in its `ipv4` grain that is not loopback.')
        .default(false),
    },
    examples: [`salt-run manage.${wanted ? '' : 'not_'}present`],
    run: async ({ subset, show_ip }, ctx) => {
      const minions = [...(await fleetOf(ctx).ask(LIST_PRESENCE, {}))].filter(([id]) => subset?.includes(id) ?? true);
      const unseen = minions.filter(([, { status }]) => status === 'unknown').map(([id]) => id);
      const args = { tgt: unseen, tgt_type: 'list', timeout: null, gather_job_timeout: 1 };
      const answered = new Set(unseen.length > 0 ? (await ping(args, ctx)).up : []);
      const ids = minions
        .filter(([id, { status }]) => (status === 'connected' || answered.has(id)) === wanted)
        .map(([id]) => id);
      // The ping has warned of those that it asked.
      if (!wanted)
        await warnOfDenials(
          ctx,
          minions.filter(([, { status }]) => status === 'gone').map(([id]) => id),
        );
      return wanted && show_ip ? addressesOf(ids, ctx) : ids;
    },
  });
}

/** The addresses come from grains, so a minion that reports none gets None. */
async function addressesOf(ids: string[], ctx: Context): Promise<Dict> {
  const stored = await storedData(ctx, 'grains', { expression: ids, type: 'list' });
  return new Dict(
    ids.map((id) => {
      const grains = stored.get(id);
      const addresses = sequenceOf(grains instanceof Dict ? grains.get('ipv4') : null) ?? [];
      return [id, addresses.find((address) => !str(address).startsWith('127.')) ?? addresses[0] ?? null];
    }),
  );
}

/** A release candidate such as `3008.0rc1` counts as its release. */
function versionLabel(version: string): string {
  const numbers = (text: string): number[] =>
    (/^v?(\d+)(?:\.(\d+))?/.exec(text) ?? []).slice(1).map((n) => Number(n ?? 0));
  const [[major = 0, minor = 0], [ourMajor = 0, ourMinor = 0]] = [numbers(version), numbers(SALT_VERSION)];
  const difference = major - ourMajor || minor - ourMinor;
  if (difference === 0) return 'Up to date';
  return difference < 0 ? 'Minion requires update' : 'Minion newer than master';
}

/** Returns each minion's release of Saltpan, which is '' under Salt. Stored grains may be from before an upgrade. */
async function saltpanReleases(ctx: Context, ids: string[]): Promise<(readonly [string, string])[]> {
  if (ids.length === 0) return [];
  const target = { expression: ids, type: 'list' };
  const request = { target, fun: 'grains.get', arg: ['saltpanversion'], timeout: ctx.opts.get('timeout') };
  const { returns } = await gather(ctx, request);
  return returns.filter(({ retcode }) => retcode === 0).map(({ id, value }) => [id, str(value)]);
}

const [present, absent] = [presenceList(true), presenceList(false)];

export const runners: FunctionTable = {
  status: defineFunction({
    summary: 'Ping minions, and list those that are up and those that are down.',
    params: { output: p.any('Has no effect, as in Salt.').default(true), ...pingParams },
    examples: ['salt-run manage.status', "salt-run manage.status tgt='web*' timeout=2"],
    run: async (args, ctx) => dict(await ping(args, ctx)),
  }),
  up: defineFunction({
    summary: 'List the minions that answer a ping.',
    params: pingParams,
    examples: ['salt-run manage.up'],
    run: async (args, ctx) => (await ping(args, ctx)).up,
  }),
  down: defineFunction({
    summary: 'List the minions that do not answer a ping.',
    params: { removekeys: p.bool('Also delete their keys.').default(false), ...pingParams },
    examples: ['salt-run manage.down', 'salt-run manage.down removekeys=True'],
    run: async (args, ctx) => {
      const { down } = await ping(args, ctx);
      if (args.removekeys) await fleetOf(ctx).ask(REMOVE_KEYS, { ids: down });
      return down;
    },
  }),
  last_seen: defineFunction({
    summary: 'Say when the master last saw each accepted minion: `connected`, a time in UTC, or None for never.',
    params: {},
    examples: ['salt-run manage.last_seen'],
    run: async (_, ctx) => {
      const minions = await fleetOf(ctx).ask(LIST_PRESENCE, {});
      await warnOfDenials(ctx, [...minions.keys()]);
      return new Dict(
        Array.from(minions, ([id, { status, lastSeen }]) => {
          if (status === 'connected') return [id, status];
          return [id, lastSeen === undefined ? null : new Date(lastSeen).toISOString()];
        }),
      );
    },
  }),
  denied: defineFunction({
    summary: 'List the silent minions under whose ID another key was denied, as after a reinstall, with what to do.',
    params: {},
    examples: ['salt-run manage.denied'],
    run: async (_, ctx) =>
      new Dict((await fleetOf(ctx).ask(LIST_DENIED, {})).map((id) => [id, explainDenial(id).join('\n')])),
  }),
  versions: defineFunction({
    summary:
      "Group the minions by how their Salt version compares with the master's, and tell who runs Salt and who runs which Saltpan.",
    params: {},
    examples: ['salt-run manage.versions'],
    run: async (_, ctx) => {
      const { returns, silent } = await gatherFromAll(ctx, 'test.version');
      const groups = new Map<string, Dict>();
      const add = (label: string, id: string, version: string | false): void =>
        void groups.set(label, (groups.get(label) ?? new Dict()).set(id, version));
      const answered = new Map<string, string>();
      for (const { id, value, retcode } of returns) {
        if (retcode === 0) answered.set(id, str(value));
        else add('Minion offline', id, false);
      }
      for (const [id, version] of answered) add(versionLabel(version), id, version);
      for (const id of silent) add('Minion offline', id, false);
      for (const [id, release] of await saltpanReleases(ctx, [...answered.keys()])) {
        add(release ? 'Running Saltpan' : 'Running Salt', id, release || (answered.get(id) ?? false));
      }
      return new Dict(groups).set('Master', SALT_VERSION).set("Master's Saltpan", saltpanRelease());
    },
  }),
  alived: present,
  allowed: present,
  joined: present,
  list_state: present,
  present,
  reaped: present,
  list_not_state: absent,
  not_alived: absent,
  not_allowed: absent,
  not_joined: absent,
  not_present: absent,
  not_reaped: absent,
};
