import type { MissingOptions } from './option.js';

/** Salt's options that stop a command when they are set, as going on would weaken security or change a result. */
export const REFUSED_OPTIONS: readonly MissingOptions[] = [
  {
    reason: "Only the 'roots' and 'gitfs' file servers are built in.",
    master: { hgfs_remotes: [], svnfs_remotes: [] },
  },
  {
    reason: "Start each file that holds encrypted values with '#!jinja|yaml|gpg'.",
    both: { decrypt_pillar: [] },
  },
  {
    reason: "The master's config is never sent to minions. Put the values that they need in pillar.",
    both: { pillar_opts: false },
  },
  {
    reason: "The master always keeps results in its own store. For a copy elsewhere, use 'master_job_cache'.",
    master: { job_cache: true },
    minion: { pub_ret: true },
  },
  {
    reason: "Syndics and Salt's own cluster are not supported. Several masters share a database with 'store_url'.",
    master: { cluster_id: null, cluster_peers: [], order_masters: false },
  },
  {
    reason: 'The protection that it asks for would be missing.',
    both: { fips_mode: false, ssl: null },
    master: {
      drop_messages_signature_fail: false,
      key_pass: null,
      request_server_aes_session: 0,
      require_minion_sign_messages: false,
      signing_key_pass: null,
    },
    minion: { minion_sign_messages: false, sudo_user: '' },
    unlisted: ['ca_bundle'],
  },
  {
    reason: 'Connections would take another route than the one it sets.',
    minion: {
      master_uri_format: 'default',
      source_address: '',
      source_interface_name: '',
      source_publish_port: 0,
      source_ret_port: 0,
    },
  },
  {
    reason: "Keys are kept in 'pki_dir', or with 'store_url' in PostgreSQL.",
    both: { 'keys.cache_driver': 'localfs_key' },
  },
  {
    reason: 'The minion would have another ID, or states another result.',
    minion: {
      id_function: {},
      snapper_states: false,
      use_master_when_local: false,
    },
    unlisted: ['module_executors', 'use_yamlloader_old'],
  },
];

/**
 * The values by which Salt 3008.7 is asked for stronger algorithms than ours. With any other value the key may be the
 * user's own. That includes `key_type: ed25519`, which Salt takes only with a `signing_algorithm` that is refused here.
 */
export const REFUSED_ALGORITHMS: ReadonlyMap<string, readonly string[]> = new Map([
  ['key_type', ['mldsa44', 'mldsa65', 'mldsa87']],
  ['symmetric_algorithm', ['aes-256-gcm-sha384']],
]);
