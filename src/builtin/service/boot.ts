import { failed, type Plan, pending, settled, succeeded } from '../../plugin/state.js';
import { Dict, dict } from '../../value/value.js';
import { type ManagedService, withReason } from './service.js';

/** How the comment ends: the service was left as it is, or the same state has just started or stopped it. */
export type Condition = 'in the desired state' | 'running' | 'dead';

/** Plans whether a service starts at boot. */
export async function planBoot(service: ManagedService, enable: boolean, condition: Condition): Promise<Plan> {
  const { name } = service;
  const verb = enable ? 'enable' : 'disable';
  if ((await service.is('enabled')) === enable)
    return settled(`Service ${name} is already ${verb}d, and is ${condition}`);
  return pending(`Service ${name} set to be ${verb}d`, new Dict(), async () => {
    const reason = await service.attempt(verb);
    if (reason !== undefined) {
      return failed(withReason(`Failed when setting service ${name} to ${enable ? '' : 'not '}start at boot`, reason));
    }
    // A static unit cannot be disabled, and systemctl does not call that a failure.
    const changed = (await service.is('enabled')) === enable;
    return succeeded(`Service ${name} has been ${verb}d, and is ${condition}`, new Dict(changed ? [[name, true]] : []));
  });
}

export async function planMask(service: ManagedService, masked: boolean, runtime: boolean): Promise<Plan> {
  const { name } = service;
  const [verb, kind] = [masked ? 'mask' : 'unmask', runtime ? 'runtime ' : ''];
  if ((await service.is('masked', runtime)) === masked) {
    return settled(`Service ${name} ${masked ? 'is' : 'was'} already ${kind}${verb}ed`);
  }
  const changes = dict({ [`${kind}masked`]: dict({ old: !masked, new: masked }) });
  return pending(`Service ${name} would be ${kind}${verb}ed`, changes, async () => {
    const reason = await service.attempt(verb, dict({ runtime }));
    if (reason !== undefined) return failed(withReason(`Failed to ${verb} service ${name}`, reason));
    return succeeded(`Service ${name} was ${kind}${verb}ed`, changes);
  });
}
