import { expect, test } from 'vitest';
import { resumeSession } from '../../../src/client/login.js';
import { credentials, openApi } from '../../api/support.js';
import { until } from '../../support/fleet.js';
import { toDict } from '../../support/values.js';

const RULES = {
  ann: ['test.*'],
  dashboard: ['@jobs'],
  operator: ['.*'],
  onlyWeb: [{ 'web*': ['.*'] }],
  watcher: ['@events'],
  mapped: [{ '@events': ['.*'] }],
  '*': ['test.*'],
};

/** What each user's stream shows of ann's job, the administrator's job and runner, a webhook and another event. */
async function viewsWith(config: object) {
  const { login, events, send, bench } = await openApi({ external_auth: { sharedsecret: RULES }, ...config });
  const administrator = (await bench.ask('jobs.get', { jid: (await bench.start({ detach: true })).jid })).user;
  const names = ['ann', 'dashboard', 'operator', 'onlyWeb', administrator, 'watcher', 'mapped'];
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
  await send('/hook/ci', {}, sessions[0]);
  await bench.fleet.fire('shop/done', toDict({}));
  // A stream keeps its order, so one that shows this last event has shown all that it will.
  for (const user of names) await bench.fleet.fire('salt/job/last/ret/web1', toDict({ user }));
  const named = streams.filter((_, at) => names[at] !== administrator);
  await expect.poll(() => named.every(({ text }) => text.includes('salt/job/last'))).toBe(true);
  const tags = Object.entries(jobs)
    .flatMap(([label, jid]) => ['new', 'ret'].map((stage) => [`${label} ${stage}`, `/${jid}/${stage}`]))
    .concat([
      ['hook', 'salt/netapi/hook/ci'],
      ['event', 'shop/done'],
    ]);
  const views = streams.map(({ text }) => tags.filter(([, tag]) => text.includes(tag)).map(([label]) => label));
  return Object.fromEntries(names.map((name, at) => [name === administrator ? 'namedLikeRoot' : name, views[at]]));
}

const OWN = ['own new', 'own ret'];
const MINION_JOBS = [...OWN, 'other new', 'other ret'];
const NO_JOBS = ['hook', 'event'];
const ALL = [...MINION_JOBS, 'runner new', ...NO_JOBS];

test("without @events, /events shows only the user's own jobs (CVE-2026-41865)", async () => {
  expect(await viewsWith({})).toEqual({
    ann: OWN,
    dashboard: [],
    operator: [],
    onlyWeb: [],
    namedLikeRoot: [],
    watcher: ALL,
    mapped: ALL,
  });
});

test("events_insecure_auth shows other events to all, and other users' jobs to those whose rules reach them", async () => {
  expect(await viewsWith({ events_insecure_auth: true })).toEqual({
    ann: [...OWN, ...NO_JOBS],
    dashboard: ALL,
    operator: [...MINION_JOBS, ...NO_JOBS],
    onlyWeb: NO_JOBS,
    namedLikeRoot: NO_JOBS,
    watcher: ALL,
    mapped: ALL,
  });
});

test("a token on the master's socket has the same view, and the runner state.event hands out no event", async () => {
  const { login, send, bench } = await openApi({ external_auth: { sharedsecret: { ci: ['test.*', '@state'] } } });
  const session = await login();
  const { fleet } = await resumeSession(bench.opts, session['X-Auth-Token']);
  const stream = (await fleet.follow('*', new AbortController().signal))[Symbol.asyncIterator]();
  await bench.fleet.fire('shop/done', toDict({ user: 'ci' }));
  let answer: unknown;
  void send('/', { client: 'runner', fun: 'state.event', tagmatch: 'shop/*', count: 1 }, session).then(({ json }) => {
    answer = json;
  });
  expect((await stream.next()).value.tag).toMatch(/^salt\/run\/\d+\/new$/);
  await until(() => bench.fleet.fire('shop/done', toDict({})).then(() => answer !== undefined));
  expect(answer).toEqual({ return: [null] });
  expect((await stream.next()).value.tag).toMatch(/^salt\/run\/\d+\/ret$/);
});
