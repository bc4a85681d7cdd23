import { Dict } from '../../value/value.js';
import {
  amount,
  flag,
  integerFrom,
  mapping,
  master,
  minion,
  type OptionTable,
  type OptionType,
  optional,
  orNone,
  own,
  reloads,
  text,
  textList,
  unlisted,
} from './option.js';

/** Salt also takes a list of mappings with one group each. */
const nodegroups: OptionType<Dict> = {
  ...mapping,
  read: (value) =>
    Array.isArray(value) && value.every((item) => item instanceof Dict)
      ? new Dict(value.flatMap((item) => [...item]))
      : mapping.read(value),
};

/** A password with a bare `/`, `?`, `#` or `@` would be read as a host or a database, and shown as one. */
const POSTGRES_URL = /^postgres(?:ql)?:\/\/(?:[^@/?#\s]*@)?[^@#\s]*$/;

const storeUrl: OptionType<string | undefined> = {
  ...optional(text),
  wanted: 'a PostgreSQL URL',
  read: (value) => (value === null || (typeof value === 'string' && POSTGRES_URL.test(value)) ? value : undefined),
  explain: () =>
    "must be like postgresql://user:password@host:5432/database, with a password's punctuation percent-encoded.",
};

export const JOB_OPTIONS = {
  timeout: master(amount, 5, 'Seconds that a command waits for a minion that is not known to be running its job.'),
  gather_job_timeout: master(amount, 10, 'Seconds to wait when asking minions whether a job is still running.'),
  salt_cp_chunk_size: master(integerFrom(1), 98304, 'Bytes of a file that `salt-cp --chunked` sends in each job.'),
  nodegroups: reloads(master(nodegroups, {}, 'Named targets, for `-N` and `N@`.')),
  job_cache_max_size: own(master(amount, 1024, 'MiB of jobs and results, past which the oldest go; 0 is no limit.')),
  store_url: own(master(storeUrl, null, 'The PostgreSQL database that several masters share, instead of SQLite.')),
  master_id: unlisted(master(optional(text), null, 'A name for this master, sent with each job.')),
  keep_jobs_seconds: master(amount, 86400, 'How long jobs and their results are stored; 0 is for ever.'),
  minion_data_cache: master(flag, true, "Store each minion's grains and pillar, to tell which minions a target means."),
  process_count_max: minion(integerFrom(-1), -1, 'The most jobs with a process of their own at once; -1 means 32.'),
  job_process_idle_timeout: own(minion(amount, 60, 'Seconds for which an idle job process is kept for the next job.')),
  outbox_max_size: own(minion(amount, 256, 'MiB of results that are kept until the master acknowledges them.')),
  multifunc_ordered: minion(flag, false, 'Give the results of a job of several functions as a list, not by name.'),
  start_event_grains: minion(textList, [], 'The grains to send with the start event.'),
  no_return_event: unlisted(minion(flag, false, 'Do not tell the master the result of `salt-call`.')),
  enable_legacy_startup_events: minion(flag, true, 'Fire `minion_start` as well as `salt/minion/<id>/start`.'),
  cmd_safe: minion(flag, true, 'Run a command from a template or state without a shell unless it asks for one.'),
  minion_data_cache_events: master(flag, true, "Fire `minion/refresh/<id>` when a minion's grains are stored."),
  enforce_mine_cache: master(flag, false, 'Keep the mine even without `minion_data_cache`.'),
  mine_get: reloads(
    unlisted(master(orNone(mapping), null, 'For each pattern of IDs, the mine functions that they may read.')),
  ),
  mine_enabled: minion(flag, true, 'Send the results of `mine_functions` to the master.'),
  mine_interval: minion(amount, 60, 'Minutes between updates of the mine.'),
  mine_functions: unlisted(minion(mapping, {}, 'The functions whose results other minions may read.')),
  grains: minion(mapping, {}, 'Static grains.'),
  grains_deep_merge: minion(flag, false, 'Merge static grains into the core grains at every depth.'),
  grains_blacklist: minion(textList, [], 'Patterns of grains to leave out.'),
  grains_refresh_every: minion(
    amount,
    0,
    'Minutes between looks at the grains; a change refreshes pillar. 0 is never.',
  ),
  skip_grains: unlisted(minion(flag, false, 'Collect no grains.')),
  enable_fqdns_grains: minion(flag, false, 'Fill the `fqdns` grain by looking up each address in DNS.'),
} satisfies OptionTable;
