import { p } from '../../plugin/params.js';
import { explained, whyFailed } from '../../plugin/perform.js';
import { defineState, failed, impossible, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { Dict, dict } from '../../value/value.js';
import { containerParams, containerSpec, creationParams } from './container-options.js';
import { requireNetworks, running } from './container-running.js';
import { containerNamed, remove, run, runParams, stateOf, stop } from './containers.js';
import { Engine, textAt } from './engine.js';
import { imageId, pullOrFail } from './images.js';

const name = p.str("The container's name");

const stoppedParams = {
  name,
  containers: p.strings('Several containers, in place of `name`').optional(),
  shutdown_timeout: p.int('Seconds before a container is killed').optional(),
  unpause: p.bool('Stop paused containers too').default(false),
  error_on_absent: p.bool('Fail if a container does not exist').default(true),
};

const stopped = defineState({
  summary: 'Make sure that containers are not running.',
  params: stoppedParams,
  toleratesUnknown: true,
  plan: (a, ctx, site) => {
    const [engine, targets] = [new Engine(ctx), a.containers ?? [a.name]];
    const lookup = Promise.all(targets.map((target) => containerNamed(engine, target)));
    return planObject(site, lookup, (found = []) => {
      const those = (state: string): string[] =>
        targets.filter((_, at) => (found[at] ? stateOf(found[at]) : 'absent') === state);
      const faults = [...(a.error_on_absent ? ['absent'] : []), ...(a.unpause ? [] : ['paused'])]
        .filter((state) => those(state).length > 0)
        .map((state) => `The following container(s) are ${state}: ${those(state).join(', ')}`);
      if (faults.length > 0) return impossible(faults.join('. '));
      const due = [...those('running'), ...those('paused')];
      if (due.length === 0) {
        const subject = targets.length === 1 ? `Container '${targets[0]}' is` : 'All specified containers are';
        return settled(`${subject} ${those('absent').length > 0 ? 'absent or ' : ''}not running`);
      }
      return pending(`The following container(s) will be stopped: ${due.join(', ')}`, new Dict(), async () => {
        const [changes, errors] = [new Dict(), [] as string[]];
        for (const target of due) {
          const reason = await whyFailed(async () =>
            changes.set(target, await stop(engine, target, a.shutdown_timeout, a.unpause)),
          );
          if (reason !== undefined) errors.push(`Failed to stop container '${target}': ${reason}`);
        }
        if (errors.length > 0) return failed(errors.join('; '), changes);
        return succeeded(`The following container(s) were stopped: ${due.join(', ')}`, changes);
      });
    });
  },
});

const runState = defineState({
  summary: 'Run a container, on every state run.',
  params: {
    name,
    image: p.str('The image, which is pulled if it is missing'),
    failhard: p.bool('Fail if the exit status is not 0').default(true),
    ...runParams,
    ...creationParams,
    ...containerParams,
    watch_action: p.unsupported('It is for `docker_container.running`.'),
    start: p.unsupported('It is for `docker_container.running`.'),
    shutdown_timeout: p.unsupported('It is for `docker_container.running`.'),
  },
  toleratesUnknown: true,
  plan: async (a, ctx) => {
    const engine = new Engine(ctx, a.client_timeout);
    const spec = await containerSpec(engine, a.image, a);
    return pending(`Container would be run${a.bg ? ' in the background' : ''}`, new Dict(), async () => {
      await requireNetworks(engine, a.networks);
      if (!(await imageId(engine, a.image))) await pullOrFail(engine, a.image);
      const changes = await explained('Encountered error running container: ', run(engine, spec, a.name, a));
      if (a.bg) return succeeded('Container was run in the background', changes);
      const status = textAt(changes, 'ExitCode');
      const comment = `Container ran and exited with a return code of ${status}`;
      return { result: status === '0' || !a.failhard, comment, changes };
    });
  },
});

export const states: StateTable = {
  running,
  run: runState,
  stopped,
  absent: defineState({
    summary: 'Make sure that a container does not exist.',
    params: { name, force: p.bool('Remove it even if it is running').default(false) },
    plan: ({ name: container, force }, ctx, site) => {
      const engine = new Engine(ctx);
      return planObject(site, containerNamed(engine, container), (found) => {
        if (!found) return settled(`Container '${container}' does not exist`);
        const live = stateOf(found) !== 'stopped';
        if (live && !force) return impossible('Container is running, set force to True to forcibly remove it');
        return pending(`Container '${container}' will be removed`, new Dict(), async () => {
          const removal = remove(engine, textAt(found, 'Id'), { force });
          const removed = await explained(`Failed to remove container '${container}': `, removal);
          return succeeded(`${live ? 'Forcibly' : 'Successfully'} removed container '${container}'`, dict({ removed }));
        });
      });
    },
  }),
};
