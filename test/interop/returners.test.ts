import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, OUR_TOOLS, saltTools, until } from '../support/fleet.js';

const SITE = 'a: test.succeed_with_changes\nb: test.succeed_without_changes\nc: test.fail_without_changes\n';
const VARYING = /((?:duration|started|start_time|jid)"?: )('.*'|"[^"]*"|[\d.e-]+)/g;

test("a minion under Salt's master writes the files that Salt's minion writes", async () => {
  const fleet = Fleet.forTest({ states: { 'site.sls': SITE } });
  const master = await (await fleet.master({}, { tools: saltTools() })).start();
  const sides = Object.entries({ ours: OUR_TOOLS, salt: saltTools() });
  for (const [id, tools] of sides) {
    const highstate = { file_output: join(fleet.dir, '{id}.rpt'), failure_function: 'test.true' };
    await fleet
      .minion(master, id, { highstate, 'rawfile_json.filename': join(fleet.dir, `${id}.json`) }, { tools })
      .start();
  }
  await master.untilAnswering('ours', 'salt');
  await master.run('salt', '*', '--return=highstate,rawfile_json', 'state.apply', 'site');
  const read = async (name: string) => {
    const text = await until(
      () => /.*\n$/s.exec(readFileSync(join(fleet.dir, name), { encoding: 'utf8', flag: 'a+' }))?.[0],
    );
    return text.replace(VARYING, '$10');
  };
  expect(await read('ours.rpt')).toBe(await read('salt.rpt'));
  const [ours, salt] = [JSON.parse(await read('ours.json')), JSON.parse(await read('salt.json'))];
  expect(ours).toMatchObject({ ...salt, id: 'ours' });
});
