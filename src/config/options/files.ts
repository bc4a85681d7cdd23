import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';
import {
  amount,
  both,
  count,
  flag,
  integerFrom,
  mapping,
  master,
  minion,
  type OptionTable,
  type OptionType,
  oneOf,
  optional,
  orEmpty,
  own,
  perRole,
  port,
  reloads,
  text,
  textList,
  texts,
  unlisted,
} from './option.js';

const proxyText = orEmpty(text, '');

const roots: OptionType<Dict> = {
  ...mapping,
  wanted: 'a mapping from each environment to a list of folders',
  read: (value) => {
    if (!(value instanceof Dict)) return undefined;
    const environments = new Dict();
    for (const [name, given] of value) {
      const folders = textList.read(given ?? []);
      if (folders === undefined) return undefined;
      environments.set(str(name), folders);
    }
    return environments;
  },
};

export const FILE_OPTIONS = {
  file_client: perRole(
    oneOf('remote', 'local'),
    'local',
    'remote',
    '`local` reads states and pillar from this machine instead of from a master.',
  ),
  local: perRole(
    flag,
    true,
    false,
    'Make `salt-call` masterless, as `--local` does. The daemon takes no notice of it.',
  ),
  file_roots: reloads(
    both(roots, { base: ['/srv/salt', '/srv/spm/salt'] }, 'The folders that `salt://` serves, for each environment.'),
  ),
  file_ignore_glob: reloads(both(texts, [], 'Patterns of paths that are not served.')),
  file_ignore_regex: reloads(both(texts, [], 'Regular expressions of paths that are not served.')),
  fileserver_followsymlinks: reloads(both(flag, true, 'List the files in linked folders.')),
  fileserver_ignoresymlinks: reloads(both(flag, false, 'Leave symbolic links out.')),
  file_buffer_size: perRole(integerFrom(1), 1048576, 262144, 'The size in bytes of the pieces that a file is sent in.'),
  hash_type: both(
    oneOf('md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512'),
    'sha256',
    'The hash for files and key fingerprints.',
  ),
  file_recv: both(flag, false, 'Let minions upload files with `cp.push`.'),
  file_recv_max_size: both(amount, 100, 'The largest upload, in MiB.'),
  file_recv_quota: master(
    optional(amount),
    null,
    "The most that one minion's uploads may take together, in MiB. Unset, it is 100 times `file_recv_max_size`; 0 is no limit.",
  ),
  file_recv_quota_files: master(
    count,
    100_000,
    'The most files and folders that one minion may upload. 0 is no limit.',
  ),
  backup_mode: minion(text, '', '`minion` keeps a copy of each file that a state replaces.'),
  http_connect_timeout: both(amount, 20, 'Seconds to wait for a connection to an HTTP source.'),
  http_request_timeout: both(amount, 3600, 'Seconds allowed for a whole download.'),
  http_max_body: both(count, 107374182400, 'The largest download, in bytes.'),
  proxy_host: both(proxyText, '', 'The HTTP proxy for downloads, `http.query` and pip. It needs `proxy_port` too.'),
  proxy_port: both(orEmpty(port, 0), 0, "The HTTP proxy's port."),
  proxy_username: both(proxyText, '', 'The user for the HTTP proxy. It needs `proxy_password` too.'),
  proxy_password: both(proxyText, '', "That user's password."),
  no_proxy: unlisted(
    both(orEmpty(texts, []), [], 'The hosts that are reached without the HTTP proxy, each by its exact name.'),
  ),
  pillar_roots: reloads(
    both(roots, { base: ['/srv/pillar', '/srv/spm/pillar'] }, 'The folders of pillar files, for each environment.'),
  ),
  pillar: unlisted(both(mapping, {}, 'Values beneath all the pillar that this master or masterless minion compiles.')),
  pillarenv: both(optional(text), null, 'Use only this pillar environment.'),
  pillarenv_from_saltenv: minion(flag, false, 'Use the pillar environment that is named like the state environment.'),
  pillar_source_merging_strategy: both(
    oneOf('smart', 'recurse', 'aggregate', 'overwrite', 'none'),
    'smart',
    'How the data of several pillar files is combined.',
  ),
  pillar_merge_lists: both(flag, false, 'Join lists when combining pillar, instead of replacing them.'),
  pillar_includes_override_sls: both(flag, false, 'Let an included pillar file win over the file that includes it.'),
  pillar_safe_render_error: master(flag, true, "Keep the details of a pillar error in the master's log."),
  pillar_render_timeout: own(master(integerFrom(1), 50, "Seconds after which one minion's render is stopped.")),
  pillar_raise_on_missing: unlisted(
    minion(flag, false, 'Make `pillar.get` fail for a missing key that has no default.'),
  ),
  gpg_keydir: unlisted(
    both(optional(text), null, 'The GnuPG home of the gpg renderer. The default is `gpgkeys` beside the config file.'),
  ),
  gpg_decrypt_must_succeed: both(flag, true, 'Fail a render when a block cannot be decrypted.'),
} satisfies OptionTable;
