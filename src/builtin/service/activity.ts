import { setTimeout as sleep } from 'node:timers/promises';
import { type Args, p } from '../../plugin/params.js';
import { failed, type Plan, pending, type Report, settled, succeeded } from '../../plugin/state.js';
import { switchParam } from '../../plugin/switch-param.js';
import { runlevelsParam, serviceName } from '../../system/services/choose.js';
import { loadChangedUnit } from '../../system/services/systemd.js';
import { Dict, dict } from '../../value/value.js';
import { planBoot, planMask } from './boot.js';
import { type ManagedService, withReason } from './service.js';

export const activityParams = {
  name: serviceName,
  enable: switchParam('Whether it starts at boot; by default that is left alone').optional(),
  sig: p.str("SysV: text to look for among the processes, in place of the script's status").optional(),
  init_delay: p.number('Seconds to wait after starting or stopping it').optional(),
  no_block: p.bool('systemd: do not wait for the job to finish').default(false),
  unmask: p.bool('systemd: lift a mask first').default(false),
  unmask_runtime: p.bool('systemd: lift a mask that lasts until the next boot first').default(false),
  reload: p.bool('When a watched state changes, reload it instead of restarting it').default(false),
  force: p.bool('With `reload`, restart it if it cannot reload').default(false),
  full_restart: p.bool("Restart it with the tree's own `service.full_restart`, if there is one").default(false),
  enabled: p.unsupported('Perhaps "enable" was intended?'),
  timeout: p.ignored('It is for Windows.'),
  runlevels: runlevelsParam,
};

type Request = Args<typeof activityParams>;

const OFFLINE = 'Running in OFFLINE mode. Nothing to do';

/** Only the options that are set are passed, as Salt's states do. */
function controlOptions({ no_block, unmask, unmask_runtime }: Request): Dict {
  return new Dict(Object.entries({ no_block, unmask, unmask_runtime }).filter(([, wanted]) => wanted));
}

async function delay(service: ManagedService, { init_delay }: Request): Promise<void> {
  if (init_delay) await sleep(init_delay * 1000, undefined, { signal: service.ctx.signal });
}

/** In a dry run, the package that brings the service may not have been installed yet. */
export function planMissing(name: string, done: string, acceptable: boolean): Plan {
  const comment = `Service ${name} not present; if created in this state run, it would have been ${done}`;
  return pending(comment, new Dict(), () =>
    (acceptable ? succeeded : failed)(`The named service ${name} is not available`),
  );
}

async function toggle(service: ManagedService, a: Request, running: boolean): Promise<Report> {
  const { name } = service;
  const failure = `Service ${name} failed to ${running ? 'start' : 'die'}`;
  const reason = await service.attempt(running ? 'start' : 'stop', controlOptions(a));
  if (reason !== undefined) return failed(withReason(failure, reason));
  await delay(service, a);
  if (!a.no_block && (await service.is('status', a.sig)) !== running) return failed(failure);
  let report = succeeded(running ? `Started service ${name}` : `Service ${name} was killed`);
  if (a.enable !== null) report = await (await planBoot(service, a.enable, running ? 'running' : 'dead')).apply();
  const delayed = running && a.init_delay ? `\nDelayed return for ${a.init_delay} seconds` : '';
  return { ...report, comment: report.comment + delayed, changes: dict({ [name]: running }).update(report.changes) };
}

/** The service already runs, or is already dead: what is left is its mask and whether it starts at boot. */
async function planMaskAndBoot(service: ManagedService, a: Request, running: boolean): Promise<Plan> {
  if (running && a.unmask && (await service.is('masked', a.unmask_runtime))) {
    const unmasking = await planMask(service, false, a.unmask_runtime);
    return {
      ...unmasking,
      apply: async () => {
        const first = await unmasking.apply();
        if (!first.result) return first;
        const rest = await (await planMaskAndBoot(service, { ...a, unmask: false }, running)).apply();
        return { ...rest, comment: `${rest.comment}\n${first.comment}`, changes: first.changes.update(rest.changes) };
      },
    };
  }
  if (a.enable !== null && (await service.is('enabled')) !== a.enable)
    return planBoot(service, a.enable, 'in the desired state');
  return settled(`The service ${service.name} is already ${running ? 'running' : 'dead'}`);
}

export async function planActivity(service: ManagedService, a: Request, running: boolean): Promise<Plan> {
  const { ctx, name } = service;
  if (await service.is('offline')) return settled(OFFLINE);
  if (!(await service.is('available'))) return planMissing(name, running ? 'started' : 'stopped', !running);
  if ((await service.is('status', a.sig)) !== running) {
    return pending(`Service ${name} is set to ${running ? 'start' : 'be killed'}`, new Dict(), () =>
      toggle(service, a, running),
    );
  }
  const remaining = await planMaskAndBoot(service, a, running);
  return {
    ...remaining,
    apply: async () => {
      await loadChangedUnit(ctx, name);
      const report = await remaining.apply();
      // Enabling a running service does not make it read its changed config.
      return { ...report, stillReacts: running && report.result === true };
    },
  };
}

function reactionOf(
  { own }: ManagedService,
  a: Request,
  running: boolean,
  isUp: boolean,
): [verb: string, said: string, done: string] {
  if (!running) return ['stop', 'stop', 'stopped'];
  if (!isUp) return ['start', 'start', 'started'];
  if (!a.reload && a.full_restart && own.has('full_restart'))
    return ['full_restart', 'fully restart', 'fully restarted'];
  if (!a.reload) return ['restart', 'restart', 'restarted'];
  return a.force ? ['force_reload', 'forcefully reload', 'forcefully reloaded'] : ['reload', 'reload', 'reloaded'];
}

/** What a change in a watched state does to the service. */
export async function planReaction(service: ManagedService, a: Request, running: boolean): Promise<Plan> {
  if (await service.is('offline')) return settled(OFFLINE);
  const isUp = await service.is('status', a.sig);
  if (!running && !isUp) return settled('Service is already stopped');
  const [verb, said, done] = reactionOf(service, a, running, isUp);
  return pending(`Service is set to be ${done}`, new Dict(), async () => {
    const reason = await service.attempt(verb, controlOptions(a));
    const changes = new Dict([[service.name, reason === undefined]]);
    if (reason !== undefined) return failed(withReason(`Failed to ${said} the service`, reason), changes);
    await delay(service, a);
    return succeeded(`Service ${done}`, changes);
  });
}
