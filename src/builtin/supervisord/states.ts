import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import {
  defineState,
  type Plan,
  pending,
  type Report,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { planObject } from '../../system/databases/objects.js';
import { dict } from '../../value/value.js';
import {
  type ControlSettings,
  controlParams,
  NotRunning,
  type Process,
  processesIn,
  supervisorctl,
} from './supervisorctl.js';

const name = safe.word('A process, or a whole group as `web:`');
const runningParams = {
  name,
  restart: p.bool('Restart it on every run. With False, `watch` does not restart it').optional(),
  update: p.bool("First apply any changes of supervisord's config").default(false),
  ...controlParams,
};

/** A process may reach its state by itself between our question and our command. */
const HARMLESS = /already started|not running|process group already active/;

function isLive({ state }: Process): boolean {
  return state === 'RUNNING' || state === 'STARTING';
}

/** The process or group that a state is about. */
class Service {
  readonly name: string;
  readonly isGroup: boolean;

  constructor(
    private readonly ctx: Context,
    private readonly settings: ControlSettings & { readonly name: string },
  ) {
    this.name = settings.name.replace(/:\*$/, ':');
    this.isGroup = this.name.endsWith(':');
  }

  async control(...words: readonly string[]): Promise<string> {
    const { text, ok } = await supervisorctl(this.ctx, this.settings, ...words);
    const errors = words[0] === 'status' ? [] : (text.match(/.*\bERROR\b.*/g) ?? []);
    const hasFailed = errors.length > 0 ? errors.some((line) => !HARMLESS.test(line)) : !ok;
    if (hasFailed) throw new CommandError(text);
    return text;
  }

  async processes(): Promise<Process[]> {
    const all = processesIn(await this.control('status'));
    // A group whose one process has the group's own name is listed without the colon.
    return all.filter((each) => each.name === this.name || (this.isGroup && `${each.name}:`.startsWith(this.name)));
  }

  changed(...steps: readonly string[]): Report {
    return succeeded(steps.at(-1) ?? '', dict().set(this.name, steps.join(' ')));
  }
}

function prediction(service: Service, found: readonly Process[], restarts: boolean): Report {
  const { name: subject, isGroup } = service;
  const will = (comment: string): Report => ({ result: null, comment, changes: dict() });
  if (found.length === 0)
    return will(`${isGroup ? `Group '${subject}'` : `Service ${subject}`} will be added and started`);
  const whole = isGroup ? `All services in group '${subject}'` : `Service ${subject}`;
  const stopped = found.filter((each) => !isLive(each)).map((each) => each.name);
  if (stopped.length === found.length) return will(`${whole} will be started`);
  if (restarts) return will(`${whole} will be restarted`);
  if (stopped.length > 0) return will(`The following services will be started: ${stopped.join(' ')}`);
  return succeeded(`${whole} ${isGroup ? 'are' : 'is'} already running`);
}

async function run(service: Service, found: readonly Process[], updates: boolean, restarts: boolean): Promise<Report> {
  const { name: target } = service;
  const [group = ''] = target.split(':');
  const subject = `${service.isGroup ? 'group' : 'service'}: ${target}`;
  const update = updates ? await service.control('update') : '';
  if (found.length === 0) {
    if (!updates) await service.control('reread').then(() => service.control('add', group));
    await service.control('start', target);
    return service.changed(...(updates ? [] : [`Adding service: ${target}`]), `Starting: ${target}`);
  }
  if (update.split('\n').some((line) => line.startsWith(`${group}: `))) {
    // An update stops the group, and starts it again only if it has `autostart`.
    await service.control('start', target);
    return service.changed(`Updating ${subject}`);
  }
  if (restarts && found.some(isLive)) {
    await service.control('restart', target);
    return service.changed(`Restarting ${subject}`);
  }
  if (found.every(isLive)) return succeeded(`Not starting already running ${subject}`);
  await service.control('start', target);
  return service.changed(`Starting ${subject}`);
}

function planRunning(a: Args<typeof runningParams>, ctx: Context, site: StateSite, restarts: boolean): Promise<Plan> {
  const service = new Service(ctx, a);
  return planObject(site, service.processes(), (found = []) => ({
    predicted: prediction(service, found, restarts),
    apply: () => run(service, found, a.update, restarts),
  }));
}

/** Without supervisorctl we cannot tell what runs, so only a supervisord that is down means that nothing does. */
function planDead(a: ControlSettings & { readonly name: string }, ctx: Context, site: StateSite): Promise<Plan> {
  const service = new Service(ctx, a);
  const lookup = service.processes().catch((error: unknown) => {
    if (error instanceof NotRunning) return [];
    throw error;
  });
  return planObject(site, lookup, (found = []) => planStop(a, service, found));
}

function planStop(a: { readonly name: string }, service: Service, found: readonly Process[]): Plan {
  if (found.length === 0) return settled(`Service ${a.name} doesn't exist`);
  // supervisord is about to start a process that is backing off.
  if (!found.some((each) => isLive(each) || each.state === 'BACKOFF'))
    return settled(`Service ${a.name} is not running`);
  return pending(`Service ${a.name} is set to be stopped`, dict(), async () => {
    await service.control('stop', service.name);
    return service.changed(`Stopping service: ${a.name}`);
  });
}

export const states: StateTable = {
  running: defineState({
    summary: 'Make sure that supervisord runs a process or a group. `watch` restarts it.',
    params: runningParams,
    toleratesUnknown: true,
    plan: (a, ctx, site) => planRunning(a, ctx, site, a.restart ?? false),
    planWatch: (a, ctx, site) => planRunning(a, ctx, site, a.restart ?? true),
  }),
  dead: defineState({
    summary: 'Make sure that supervisord does not run a process or a group.',
    params: { name, ...controlParams },
    toleratesUnknown: true,
    plan: planDead,
    planWatch: planDead,
  }),
};
