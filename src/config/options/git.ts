import { repr } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import {
  both,
  flag,
  integerFrom,
  list,
  master,
  minion,
  type OptionTable,
  type OptionType,
  text,
  textList,
  texts,
  unlisted,
} from './option.js';

const BACKENDS: readonly Value[] = ['roots', 'gitfs', 'git', 'minionfs', 'minion'];

function itemsOf(value: Value): Value[] {
  return Array.isArray(value) ? value : [value];
}

const backends: OptionType<string[]> = {
  ...textList,
  wanted: 'a list of names',
  read: (value) => (itemsOf(value).every((item) => BACKENDS.includes(item)) ? itemsOf(value) : undefined),
  explain: (value) => {
    const unknown = itemsOf(value).filter((item) => typeof item === 'string' && !BACKENDS.includes(item));
    if (unknown.length === 0) return undefined;
    return `names ${unknown.map(repr).join(', ')}, which is not supported. Only ${BACKENDS.join(', ')} are built in.`;
  },
};

/** The names are checked against their table, in `tree/config-plugins.ts`. */
const externalPillars: OptionType<readonly Value[]> = {
  ...list,
  wanted: "a list of 'name: settings' entries",
  read: (value) => (itemsOf(value).every((item) => item instanceof Dict) ? itemsOf(value) : undefined),
};

const SHARED = {
  base: both(text, 'master', 'The branch or tag that is the `base` environment.'),
  root: both(text, '', 'The folder of the repository that is served.'),
  fallback: both(text, '', 'The branch or tag to use when the wanted one does not exist.'),
  ref_types: both(textList, ['branch', 'tag', 'sha'], 'The kinds of ref that count, in order of preference.'),
  refspecs: both(textList, ['+refs/heads/*:refs/remotes/origin/*', '+refs/tags/*:refs/tags/*'], 'What is fetched.'),
  update_interval: both(integerFrom(1), 60, 'Seconds between fetches.'),
  ssl_verify: both(flag, true, "Check an HTTPS remote's certificate."),
  proxy: both(text, '', 'The URL of a proxy for HTTP and HTTPS remotes.'),
  user: both(text, '', 'The user for HTTPS remotes.'),
  password: both(text, '', 'The password or token for HTTPS remotes.'),
  insecure_auth: both(flag, false, 'Allow the password to be sent over plain HTTP.'),
  privkey: both(text, '', 'The private key for SSH remotes.'),
  passphrase: both(text, '', 'The passphrase of the private key.'),
} satisfies OptionTable;

function sharedBy<P extends string>(
  prefix: P,
): { [Name in keyof typeof SHARED as `${P}_${Name}`]: (typeof SHARED)[Name] } {
  const rows = Object.entries(SHARED).map(([name, option]) => [`${prefix}_${name}`, option]);
  return Object.fromEntries(rows);
}

export const GIT_OPTIONS = {
  fileserver_backend: both(backends, ['roots'], 'Where `salt://` looks, in order: `roots`, `gitfs`, `minionfs`.'),
  minionfs_env: master(text, 'base', 'The environment in which `minionfs` serves pushed files.'),
  minionfs_mountpoint: master(text, '', "The path under `salt://` at which minions' pushed files appear."),
  minionfs_whitelist: master(texts, [], 'Serve the files of only the minions that match.'),
  minionfs_blacklist: master(texts, [], 'Do not serve the files of the minions that match.'),
  gitfs_remotes: both(list, [], 'The repositories that `gitfs` serves, in order.'),
  gitfs_mountpoint: both(text, '', 'The path under `salt://` at which a repository appears.'),
  gitfs_saltenv: both(list, [], 'The `ref`, `root` and `mountpoint` of particular environments.'),
  gitfs_saltenv_whitelist: both(texts, [], 'Serve only the environments that match.'),
  gitfs_saltenv_blacklist: both(texts, [], 'Do not serve the environments that match.'),
  gitfs_disable_saltenv_mapping: both(flag, false, 'Serve only `base` and the environments that are given a `ref`.'),
  ...sharedBy('gitfs'),
  ext_pillar: master(
    externalPillars,
    [],
    'More sources of pillar, in order: `git`, `cmd_json`, `cmd_yaml`, `stack`, `file_tree`, `nodegroups`, `vault`, or a plugin.',
  ),
  ext_pillar_first: unlisted(both(flag, false, 'Read `ext_pillar` before `pillar_roots`, which then wins.')),
  pass_to_ext_pillars: unlisted(
    minion(texts, [], "Options, such as `a:b`, that the master's external pillars get as `extra_minion_data`."),
  ),
  exclude_ext_pillar: unlisted(both(texts, [], 'The kinds of `ext_pillar` to skip.')),
  git_pillar_branch: both(text, 'master', 'The branch of a remote that names none.'),
  git_pillar_env: both(text, '', "The pillar environment of a remote, in place of its branch's name."),
  git_pillar_includes: both(flag, true, 'Let the remotes of one environment use the files of one another.'),
  ...sharedBy('git_pillar'),
} satisfies OptionTable;
