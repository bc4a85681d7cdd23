import { expect, test } from 'vitest';
import { credentials, openApi } from '../../api/support.js';
import { toDict } from '../../support/values.js';

const RULES = {
  ann: ['test.*'],
  dashboard: ['@jobs'],
  operator: ['.*'],
  onlyWeb: [{ 'web*': ['.*'] }],
  '*': ['test.*'],
};

test("/events shows another user's jobs only to those whose rules reach them", async () => {
  const { login, events, send, bench } = await openApi({ external_auth: { sharedsecret: RULES } });
  const administrator = (await bench.ask('jobs.get', { jid: (await bench.start({ detach: true })).jid })).user;
  const names = ['ann', 'dashboard', 'operator', 'onlyWeb', administrator];
  const sessions = await Promise.all(names.map((name) => login(credentials(name))));
  const streams = await Promise.all(sessions.map(events));
  const ping = { client: 'local_async', tgt: 'web1', fun: 'test.ping' };
  const jobs: Record<string, string> = {
    own: (await send('/', ping, sessions[0])).json.return[0].jid,
    other: (await bench.start({ detach: true })).jid,
    runner: await bench.ask('runs.begin', { client: 'runner', fun: 'test.arg' }),
  };
  await bench.answer('web1', jobs.own);
  await bench.answer('web1', jobs.other, { user: administrator });
  await bench.fleet.fire('shop/done', toDict({}));
  await expect.poll(() => streams.every(({ text }) => text.includes('tag: shop/done'))).toBe(true);
  const seen = streams.map(({ text }) =>
    Object.entries(jobs).flatMap(([label, jid]) =>
      ['new', 'ret'].filter((stage) => text.includes(`/${jid}/${stage}`)).map((stage) => `${label} ${stage}`),
    ),
  );
  const minionJobs = ['own new', 'own ret', 'other new', 'other ret'];
  expect(seen).toEqual([['own new', 'own ret'], [...minionJobs, 'runner new'], minionJobs, [], []]);
});
