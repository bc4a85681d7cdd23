import { existsSync } from 'node:fs';
import { str } from '../../../value/repr.js';
import { Dict, dict, truthy } from '../../../value/value.js';
import {
  type Beacon,
  type BeaconEvent,
  type BeaconHost,
  durationAt,
  knownSettings,
  requiredMapping,
} from './beacon.js';

const SETTINGS = ['onchangeonly', 'emitatstartup', 'delay', 'uncleanshutdown', 'is_running_state'];

/** This beacon reports whether services run: at each poll or, with `onchangeonly`, once a change has lasted for `delay`. */
export function openService(given: Dict, host: BeaconHost): Beacon {
  const services = Array.from(requiredMapping(knownSettings(given, ['services'], host), 'services'), ([key, own]) => {
    const settings = knownSettings(own, SETTINGS, host);
    return {
      name: str(key),
      settings,
      isReported: truthy(settings.get('onchangeonly')) ? changes(settings) : () => true,
    };
  });
  return {
    poll: async () => {
      const events: BeaconEvent[] = [];
      for (const { name, settings, isReported } of services) {
        const running = truthy(await host.call('service.status', [name]));
        const [wanted, marker] = [settings.get('is_running_state'), settings.get('uncleanshutdown')];
        if (!isReported(running) || wanted === !running) continue;
        const status = dict({ running, uncleanshutdown: marker && !running ? existsSync(str(marker)) : undefined });
        events.push({ tag: name, data: new Dict([[name, status]]).set('service_name', name) });
      }
      return events;
    },
  };
}

function changes(settings: Dict): (running: boolean) => boolean {
  const delayMs = durationAt(settings, 'delay');
  let last: boolean | undefined;
  let due: number | undefined;
  return (running) => {
    const silentStart = last === undefined && !truthy(settings.get('emitatstartup') ?? true);
    if (running !== last && !silentStart) due = performance.now() + delayMs;
    last = running;
    if (due === undefined || performance.now() < due) return false;
    due = undefined;
    return true;
  };
}
