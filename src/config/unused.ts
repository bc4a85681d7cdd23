import type { Dict } from '../value/value.js';
import { namesOf } from './check.js';
import { REFUSED_ALGORITHMS, REFUSED_OPTIONS } from './options/refused.js';

/** Who reads a config. A `client`, such as `salt`, only asks the running master. */
export type Program = 'daemon' | 'salt-call' | 'salt-run' | 'salt-key' | 'client';

const DAEMON_OPTIONS = [
  'drop_messages_signature_fail',
  'pub_ret',
  'request_server_aes_session',
  'require_minion_sign_messages',
];
const CONNECTION_OPTIONS = [
  'key_type',
  'keys.cache_driver',
  'master_uri_format',
  'minion_sign_messages',
  'source_address',
  'source_interface_name',
  'source_publish_port',
  'source_ret_port',
  'ssl',
  'symmetric_algorithm',
  'transport',
];
const KEY_OPTIONS = ['cluster_id', 'fips_mode', 'key_pass', 'key_type', 'keys.cache_driver', 'signing_key_pass'];
const TREE_OPTIONS = ['ext_pillar', 'fileserver_backend', 'master_tops'];

/** Whether `salt-call` works without a master under these settings. */
export function isMasterless(settings: Dict): boolean {
  return settings.get('file_client') === 'local' || settings.get('master_type') === 'disable';
}

/** The options that can ask for what is not supported, but have no bearing on this program. */
export function unusedBy(program: Program, settings: Dict): readonly string[] {
  if (program === 'daemon') return [];
  if (program === 'salt-run') return DAEMON_OPTIONS;
  if (program === 'salt-call') return [...DAEMON_OPTIONS, ...(isMasterless(settings) ? CONNECTION_OPTIONS : [])];
  const all = [...REFUSED_OPTIONS.flatMap(namesOf), ...REFUSED_ALGORITHMS.keys(), ...TREE_OPTIONS];
  return program === 'salt-key' ? all.filter((name) => !KEY_OPTIONS.includes(name)) : all;
}
