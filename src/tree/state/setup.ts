import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { MASTER_TOPS_FIELD } from '../../protocol/extensions.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, sequenceOf, truthy } from '../../value/value.js';
import type { Mode } from './call.js';

/** The options that a master decides for its minions' state runs. */
const MASTER_OPTIONS: readonly string[] = [
  'default_top',
  'env_order',
  'failhard',
  'file_roots',
  'jinja_env',
  'jinja_lstrip_blocks',
  'jinja_sls_env',
  'jinja_trim_blocks',
  MASTER_TOPS_FIELD,
  'nodegroups',
  'renderer',
  'state_auto_order',
  'state_top',
  'state_top_saltenv',
  'top_file_merging_strategy',
];

/** What the caller of a state run chose. Null leaves the choice to the configuration. */
export interface RunRequest {
  readonly saltenv: string | null;
  /** The environment to use when neither the caller nor the configuration names one. */
  readonly fallbackSaltenv?: string;
  readonly pillarenv: string | null;
  readonly pillar: Dict | null;
  readonly test?: boolean | null;
  readonly mock?: boolean;
  readonly state_events?: boolean | null;
}

export interface Setup {
  /** The context, with the run's own options and pillar. */
  readonly ctx: Context;
  readonly mode: Mode;
  readonly override: Dict | undefined;
  /** Targets that a minion must match for a state function to be called, by module or function. */
  readonly conditions: Dict;
}

/** Settles the options and pillar that a state run renders and runs with. */
export async function setUp(base: Context, request: RunRequest): Promise<Setup> {
  const test = request.test ?? testsByDefault(base);
  const chosen = base.derive({ opts: base.opts.with(environments(base, request).set('test', test)) });
  const override = request.pillar ?? undefined;
  // salt-call has only just compiled its pillar; a daemon's may be days old.
  const isFresh = base.command === 'salt-call' && chosen.opts.value('pillarenv') === base.opts.value('pillarenv');
  const [imposed, withPillar] = await Promise.all([
    base.files.masterOpts(),
    isFresh && !override ? chosen : withFreshPillar(chosen, override),
  ]);
  const events = request.state_events ?? base.opts.get('state_events');
  const aggregate = [base.opts.value('state_aggregate'), imposed.get('state_aggregate') ?? false].find(truthy);
  const opts = chosen.opts
    .with(new Dict([...imposed].filter(([name]) => MASTER_OPTIONS.includes(str(name)))))
    .with(dict({ state_aggregate: aggregate, state_events: events || truthy(imposed.get('state_events')) }));
  const ctx = withPillar.derive({ opts });
  const conditions = [opts.data, ctx.grains, ctx.pillar].map((source) => source.get('global_state_conditions'));
  return {
    ctx,
    mode: request.mock ? 'mock' : test ? 'predict' : 'apply',
    override,
    conditions: conditions.find((value) => value instanceof Dict) ?? new Dict(),
  };
}

/** Whether a run is a dry one unless its caller says otherwise. */
export function testsByDefault({ opts, grains, pillar }: Context): boolean {
  return opts.get('test') || [grains, pillar].some((data) => data.get('test') === true);
}

function environments({ opts }: Context, { saltenv, fallbackSaltenv, pillarenv }: RunRequest): Dict {
  if (saltenv !== null && opts.get('lock_saltenv') && saltenv !== opts.value('saltenv')) {
    throw new CommandError('lock_saltenv is enabled, saltenv cannot be changed');
  }
  const implied = opts.get('pillarenv_from_saltenv') ? saltenv : null;
  return dict({
    saltenv: saltenv ?? opts.get('saltenv') ?? fallbackSaltenv,
    pillarenv: pillarenv ?? implied ?? undefined,
  });
}

async function withFreshPillar(ctx: Context, override: Dict | undefined): Promise<Context> {
  const { opts, grains } = ctx;
  const [saltenv = null, pillarenv = null] = [opts.get('saltenv'), opts.get('pillarenv')];
  const pillar = await ctx.node.compilePillar({ grains, saltenv, pillarenv, override });
  // A master that caches pillar may answer without the override.
  if (override) updateInPlace(pillar, deepCopy(override), { mergeLists: opts.get('pillar_merge_lists') });
  return ctx.derive({ pillar });
}

/** The context for the states after one with `reload_grains` or `reload_pillar`. */
export async function reload(
  current: Context,
  wanted: { readonly grains: boolean; readonly pillar: boolean },
  { override }: Setup,
): Promise<Context> {
  const ctx = wanted.grains ? current.derive({ grains: await current.node.loadGrains() }) : current;
  const fresh = wanted.pillar ? await withFreshPillar(ctx, override) : ctx;
  const faults = wanted.pillar ? pillarFaults(fresh) : [];
  if (faults.length > 0) throw new CommandError(faults.join('\n'));
  fresh.reloadModules?.(fresh);
  return fresh;
}

/** Why the context's pillar cannot be relied on; empty if it can. */
export function pillarFaults({ pillar }: Context): string[] {
  const errors = pillar.get('_errors') ?? null;
  if (!truthy(errors)) return [];
  return ['Pillar failed to render with the following messages:', ...(sequenceOf(errors) ?? [errors]).map(str)];
}
