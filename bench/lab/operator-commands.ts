import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { writeTree } from '../../test/support/folders.js';
import { Cable } from './cable.js';
import { FORTY_FILE_PILLAR, inFleet, timed } from './measure.js';
import { ASSET_COUNT, STATE_COUNT, serverTree } from './server-tree.js';
import { cpuSeconds, memoryMib } from './usage.js';

const ROUND_TRIP_MS = 50;

/** An operator's commands, on a master with ten real minions. */
export function everyday(tools: string) {
  const templates = Array.from({ length: 200 }, (_, n) => [`files/${n}.j2`, `n=${n} port={{ pillar.app.port }}\n`]);
  const many = `{% for n in range(200) %}
{{ grains.out }}/{{ n }}.conf:
  file.managed: [source: 'salt://files/{{ n }}.j2', template: jinja, makedirs: True]
{% endfor %}`;
  return inFleet({ ...Object.fromEntries(templates), 'many.sls': many }, async (fleet) => {
    writeTree(fleet.dir, { blob: randomBytes(32 << 20) });
    const master = await (await fleet.master({ file_recv: true }, { tools })).start();
    const ids = Array.from({ length: 10 }, (_, n) => `m${n}`);
    const grains = { out: join(fleet.dir, 'out') };
    const minions = await Promise.all(ids.map((id) => fleet.minion(master, id, { grains }, { tools }).start()));
    const local = fleet.masterless('local', {}, { tools });
    await master.untilAnswering(...ids);
    const salt = (...args: string[]) => master.json('salt', '-t100', ...args);
    const applied = async () =>
      Object.values<{ result: boolean }>((await salt('m0', 'state.apply', 'many')).m0).filter((state) => state.result)
        .length;
    const times = {
      '`salt m0 test.ping` (s)': await timed(7, () => salt('m0', 'test.ping'), { m0: true }),
      '`cmd.run` on 10 minions (s)': await timed(
        5,
        () => salt('*', 'cmd.run', 'echo hi'),
        Object.fromEntries(ids.map((id) => [id, 'hi'])),
      ),
      '`state.apply`, 200 templated files, no change (s)': await timed(5, applied, 200),
      '`cp.push`, 32 MiB (s)': await timed(3, () => salt('m0', 'cp.push', join(fleet.dir, 'blob')), { m0: true }),
      '`salt-call --local test.ping` (s)': await timed(7, () => local.json('salt-call', '--local', 'test.ping'), {
        local: true,
      }),
    };
    await pause(2000);
    return {
      ...times,
      'Memory of the master (MiB)': memoryMib(master),
      'Memory of an idle minion (MiB)': memoryMib(minions[9]),
    };
  });
}

/** A tree shaped like a real server's, on one minion beside the master and one 50 ms away. */
export function server(tools: string) {
  return inFleet(serverTree(), async (fleet) => {
    writeTree(fleet.pillar, FORTY_FILE_PILLAR);
    writeTree(fleet.states, { large: randomBytes(128 << 20) });
    writeTree(fleet.dir, { blob: randomBytes(16 << 20), 'out/hosts': '', 'out/settings': '' });
    const master = await (await fleet.master({ file_recv: true }, { tools })).start();
    const cable = new Cable(ROUND_TRIP_MS);
    const [master_port, publish_port] = [
      await cable.forward(Number(master.config.ret_port), ['127.0.0.1']),
      await cable.forward(Number(master.config.publish_port), ['127.0.0.1']),
    ];
    const config = { grains: { out: join(fleet.dir, 'out') }, 'hosts.file': join(fleet.dir, 'out/hosts') };
    const near = await fleet.minion(master, 'near', config, { tools }).start();
    await fleet.minion(master, 'far', { ...config, master_port, publish_port }, { tools }).start();
    await master.untilAnswering('near', 'far');
    const call = async (id: string, ...args: string[]) => (await master.json('salt', '-t100', id, ...args))[id];
    const count = async (changed: boolean, id: string, ...args: string[]) =>
      Object.values<{ result: boolean; changes: object }>(await call(id, ...args)).filter(
        ({ result, changes }) => result && Object.keys(changes).length > 0 === changed,
      ).length;
    const highstate = (id: string) => () => count(false, id, 'state.apply');
    const copy = (id: string, fun: string, source: string) => () => {
      for (const path of ['copy', `${id}/cache/files`]) rmSync(join(fleet.dir, path), { recursive: true, force: true });
      return count(true, id, 'state.single', fun, join(fleet.dir, 'copy'), `source=salt://${source}`);
    };
    await call('near', 'state.apply');
    const before = cpuSeconds(near);
    const settled = await timed(3, highstate('near'), STATE_COUNT);
    await pause(2000);
    const pillarFiles = async () => Object.keys(await call('near', 'pillar.items')).length;
    const figures = {
      [`Highstate of ${STATE_COUNT} states, no change (s)`]: settled,
      "The same, the minion's CPU (s)": (cpuSeconds(near) - before) / 4,
      "A minion's memory two seconds later (MiB)": memoryMib(near),
      'The same highstate, 50 ms away (s)': await timed(1, highstate('far'), STATE_COUNT),
      [`\`file.recurse\` of ${ASSET_COUNT} new files, 50 ms away (s)`]: await timed(
        1,
        copy('far', 'file.recurse', 'assets'),
        1,
      ),
      '`cp.push`, 16 MiB, 50 ms away (s)': await timed(1, () => call('far', 'cp.push', join(fleet.dir, 'blob')), true),
      '`file.managed` of a new 128 MiB file (s)': await timed(3, copy('near', 'file.managed', 'large'), 1),
      '`pillar.items`, 40 templated files (s)': await timed(5, pillarFiles, 40),
    };
    cable.close();
    return figures;
  });
}
