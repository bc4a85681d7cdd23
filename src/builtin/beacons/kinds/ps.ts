import { ConfigError } from '../../../core/errors.js';
import { repr, str } from '../../../value/repr.js';
import { Dict } from '../../../value/value.js';
import { RunningProcess } from '../../ps/processes.js';
import { type Beacon, type BeaconHost, knownSettings, requiredMapping } from './beacon.js';

/** This beacon reports each named process at each poll while it is in the state that the settings give for it. */
export function openPs(given: Dict, host: BeaconHost): Beacon {
  const processes = requiredMapping(knownSettings(given, ['processes'], host), 'processes');
  const watched = Array.from(processes, ([name, state]) => {
    if (state === 'running') return { name: str(name), running: true, report: 'Running' };
    if (state === 'stopped') return { name: str(name), running: false, report: 'Stopped' };
    throw new ConfigError(`The process ${repr(name)} must be 'running' or 'stopped', not ${repr(state)}.`);
  });
  return {
    poll: () => {
      const names = new Set(RunningProcess.all().map((one) => one.name));
      return watched
        .filter(({ name, running }) => names.has(name) === running)
        .map(({ name, report }) => ({ data: new Dict([[name, report]]) }));
    },
  };
}
