import { ArgumentError, isExplained, messageOf, SaltError, UnavailableError } from '../../core/errors.js';
import { isAbort } from '../../core/lifecycle.js';
import { silentLogger } from '../../core/logger.js';
import { didYouMean } from '../../core/suggest.js';
import type { Catalog } from '../../plugin/catalog.js';
import type { Context } from '../../plugin/context.js';
import { matchesSelf } from '../../plugin/self-match.js';
import { failed, type Plan, type Report, type StateSite, type StateSpec, succeeded } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, typeName, type Value } from '../../value/value.js';
import { type Chunk, lowData } from './chunk.js';
import { applyCheckCommands, checkConditions, conditionBehind, servesConditions } from './conditions.js';
import { whyFunctionDisabled } from './disabled.js';
import { GLOBAL_ARGUMENTS } from './keywords.js';
import { reactingState, reactionOf } from './mod-watch.js';
import { withProviders } from './provider.js';
import { parseRetry, predictRetries, withRetries } from './retry.js';
import { fillSlots } from './slots.js';

/** `predict` is a dry run, and `mock` calls no state function at all. */
export type Mode = 'apply' | 'predict' | 'mock';

export interface CallSettings {
  readonly ctx: Context;
  readonly mode: Mode;
  /** The low chunks of the whole run. */
  readonly chunks: () => readonly Dict[];
  /** The results so far. */
  readonly results: Dict;
  /** The `global_state_conditions` option. */
  readonly conditions: Dict;
  /** A callback for each call of the state function, of which retries and watches make several. */
  readonly onAttempt: () => void;
}

/** Calls one chunk's state function, under its global arguments. Never throws: a failure is a report. */
export class StateCall {
  /** Why the last attempt did not call the state function, if it did not. This holds no secret. */
  whySkipped: string | undefined;
  readonly #warnings = new Set<string>();
  #ctx: Context;
  #spec: StateSpec | undefined;
  readonly #fullName: string;

  constructor(
    private readonly chunk: Chunk,
    private readonly settings: CallSettings,
  ) {
    this.#ctx = contextFor(chunk, settings.ctx);
    this.#fullName = `${chunk.module}.${chunk.fun}`;
  }

  get warnings(): string[] {
    return [...this.#warnings];
  }

  /** Whether the state that was run has a way to react to a change. */
  get reacts(): boolean {
    return this.#spec?.planWatch !== undefined;
  }

  /** Applies the state or, given `triggers`, its reaction to their changes. */
  async run(triggers?: readonly string[]): Promise<Report> {
    const retry = this.chunk.args.get('retry');
    const attempt = (): Promise<Report> => {
      this.settings.onAttempt();
      return this.#attempt(triggers).catch((error: unknown) => failed(this.#explain(error)));
    };
    if (retry === undefined) return attempt();
    const policy = parseRetry(retry, (message) => this.#warn(message));
    if (this.settings.mode === 'predict') return predictRetries(policy, await attempt());
    return withRetries(policy, attempt, this.#ctx);
  }

  async #attempt(triggers: readonly string[] | undefined): Promise<Report> {
    this.#ctx = await withProviders(this.chunk, this.#ctx);
    const [{ args }, ctx] = [this.chunk, this.#ctx];
    const spec = await findState(this.chunk, ctx);
    this.#spec = spec;
    const kwargs = this.#argumentsFor(spec);
    const ruledOut = await checkConditions(args, ctx);
    const instead = ruledOut ?? this.#withheld();
    this.whySkipped = ruledOut ? conditionBehind(ruledOut) : instead?.comment;
    const report = instead ?? (await this.#converge(spec, kwargs, triggers));
    const commands = Object.hasOwn(spec.params, 'check_cmd') ? undefined : args.get('check_cmd');
    return commands === undefined ? report : applyCheckCommands(report, commands, ctx);
  }

  #argumentsFor({ params, toleratesUnknown }: StateSpec): Dict {
    const takesAny = (): boolean => Object.values(params).some(({ kind }) => kind === 'extra');
    const kwargs = new Dict();
    for (const [key, value] of this.chunk.args.values) {
      const name = str(key);
      if (Object.hasOwn(params, name) || (!GLOBAL_ARGUMENTS.has(name) && takesAny())) kwargs.set(name, value);
      else if (!GLOBAL_ARGUMENTS.has(name) && !servesConditions(name, this.chunk.args)) {
        const hint = didYouMean(name, [...Object.keys(params), ...GLOBAL_ARGUMENTS]);
        if (toleratesUnknown) this.#warn(`The argument '${name}' is unknown and has no effect.${hint}`);
        else {
          const fault = `'${name}' is an invalid keyword argument for '${this.#fullName}'${hint && `.${hint}`}`;
          throw new SaltError(this.chunk.args.originOf(name).explain(fault));
        }
      }
    }
    return kwargs.set('name', this.chunk.name);
  }

  /** The report of a state that the run's settings keep from being called. */
  #withheld(): Report | undefined {
    if (this.settings.mode === 'mock') return succeeded('Not called, mocked');
    const targets = ['*', this.#fullName, this.chunk.module].flatMap((key) => {
      const written = this.settings.conditions.get(key);
      return sequenceOf(written) ?? (written ? [written] : []);
    });
    if (targets.length === 0 || targets.some((target) => matchesSelf(this.#ctx, target, 'compound'))) return undefined;
    return { result: null, comment: 'Failed to meet global state conditions. State not called.', changes: new Dict() };
  }

  async #converge(spec: StateSpec, written: Dict, triggers: readonly string[] | undefined): Promise<Report> {
    const kwargs = await fillSlots(written, this.#ctx);
    const mask = processUmask(this.chunk, spec);
    const previous = mask === undefined ? undefined : process.umask(mask);
    try {
      const plan = await this.#plan(spec, kwargs, triggers);
      return await (this.settings.mode === 'apply' ? plan.apply() : (plan.predict?.() ?? plan.predicted));
    } finally {
      if (previous !== undefined) process.umask(previous);
    }
  }

  async #plan(spec: StateSpec, kwargs: Dict, triggers: readonly string[] | undefined): Promise<Plan> {
    if (!triggers) return spec.plan(kwargs, this.#ctx, this.site());
    if (spec.planWatch) return spec.planWatch(kwargs, this.#ctx, this.site(), triggers);
    const reason = `${this.#fullName} has no way to react to a change`;
    throw notFound(this.chunk, `${this.chunk.module}.mod_watch`, reason);
  }

  site(): StateSite {
    const { chunk, settings } = this;
    const own = this.#ctx.opts.get('lock_saltenv') ? undefined : chunk.args.get('saltenv');
    return {
      id: chunk.id,
      sls: chunk.sls ?? '',
      saltenv: str(own ?? chunk.saltenv ?? 'base'),
      get chunk(): Dict {
        return lowData(chunk);
      },
      get chunks(): readonly Dict[] {
        return settings.chunks();
      },
      results: settings.results,
      warn: (message) => this.#warn(message),
    };
  }

  #warn(message: string): void {
    this.#warnings.add(argumentNamedIn(message) ? this.#locate(message) : message);
  }

  #locate(message: string): string {
    return this.chunk.args.originOf(argumentNamedIn(message) ?? '').explain(message);
  }

  #explain(error: unknown): string {
    if (isAbort(error, this.#ctx.signal)) return 'The job was stopped while this state was running.';
    if (error instanceof ArgumentError) return this.#locate(error.message);
    if (isExplained(error)) return messageOf(error);
    this.#ctx.log.error(`The state function ${this.#fullName} crashed`, error);
    return `An exception occurred in this state: ${messageOf(error)}`;
  }
}

function contextFor({ args }: Chunk, base: Context): Context {
  const runas = args.get('runas');
  const ctx = runas ? base.derive({ runas: str(runas) }) : base;
  if (!truthy(args.get('no_log'))) return ctx;
  // The log and a command's live output would give away what `no_log` hides.
  return ctx.derive({ job: { ...ctx.job, progress: undefined }, log: silentLogger });
}

function argumentNamedIn(message: string): string | undefined {
  return /argument '([^']+)'/.exec(message)?.[1];
}

/** The chunk's state function. Throws if it does not exist or the chunk lacks what any call of it needs. */
export async function findState(chunk: Chunk, ctx: Context): Promise<StateSpec> {
  const { name, args, sls } = chunk;
  const fullName = `${chunk.module}.${chunk.fun}`;
  const disabled = whyFunctionDisabled(fullName, ctx);
  if (disabled) throw new SaltError(disabled);
  if (truthy(name) && typeof name !== 'string') {
    const fault = `ID '${str(name)}' ${sls ? `in SLS '${sls}' ` : ''}is not formed as a string, but is a ${typeName(name)}`;
    throw new SaltError(args.originOf('names').explain(fault));
  }
  const { catalog } = await withProviders(chunk, ctx);
  let spec: StateSpec;
  try {
    spec = (await writtenReaction(chunk, catalog)) ?? (await catalog.states.get(fullName));
  } catch (error) {
    throw error instanceof UnavailableError ? notFound(chunk, fullName, error.message) : error;
  }
  for (const param in spec.params) {
    if (spec.params[param]?.fallback !== undefined || param === 'name' || args.values.has(param)) continue;
    const hint = args.names().find((given) => didYouMean(given, [param]) && !Object.hasOwn(spec.params, given));
    const fault = `Missing parameter ${param} for state ${fullName}${hint ? `. Is '${hint}' meant to be '${param}'?` : ''}`;
    throw new SaltError(args.originOf(hint ?? '').explain(fault));
  }
  return spec;
}

/** A tree's own `mod_watch` is an ordinary state, and a module in which no state reacts has none. */
async function writtenReaction({ module, fun, args }: Chunk, { states }: Catalog): Promise<StateSpec | undefined> {
  if (fun !== 'mod_watch' || (await states.find(`${module}.${fun}`))) return undefined;
  const sfun = args.get('sfun') ?? null;
  const meant = reactingState(module, sfun === null ? undefined : str(sfun));
  const reaction = reactionOf(await states.find(meant));
  const able = [...(await states.members(module))].filter(([, { planWatch }]) => planWatch);
  if (reaction || able.length === 0) return reaction;
  const choices = able.map(([name]) => name.slice(module.length + 1)).join(', ');
  throw new SaltError(
    args.originOf('sfun').explain(`Unable to trigger watch for ${meant}. Set 'sfun' to one of: ${choices}`),
  );
}

function notFound({ sls, args }: Chunk, fullName: string, reason: string): SaltError {
  const fault = sls
    ? `State '${fullName}' was not found in SLS '${sls}'`
    : `Specified state '${fullName}' was not found`;
  return new SaltError(args.origin.explain(`${fault}\nReason: ${reason}`));
}

/** The mask that the whole process takes on for this state. A state that declares `umask` applies it itself. */
function processUmask({ args }: Chunk, spec: StateSpec): number | undefined {
  const written: Value | undefined = args.get('umask');
  if (written === undefined) return undefined;
  const digits = /^(?:0o)?0*([0-7]{1,3})$/.exec(str(written))?.[1];
  if (digits === undefined) throw new SaltError(args.originOf('umask').explain(`Invalid umask: ${str(written)}`));
  return Object.hasOwn(spec.params, 'umask') ? undefined : Number.parseInt(digits, 8);
}

/** Whether running the chunk changes the process's umask, so that no other state may run beside it. */
export async function needsProcessAlone(chunk: Chunk, ctx: Context): Promise<boolean> {
  const spec = await ctx.catalog.states.find(`${chunk.module}.${chunk.fun}`);
  return spec !== undefined && !Object.hasOwn(spec.params, 'umask');
}
