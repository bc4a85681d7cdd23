import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { checkReturnerOption } from '../builtin/returners/table.js';
import { type CheckHost, requireWritableFolder, type StartCheck } from '../config/start-check.js';
import { ConfigError, isExplained } from '../core/errors.js';
import { compileTarget } from '../languages/target/match.js';
import { reviewKeyPair } from '../protocol/crypto/keys.js';
import { eventSocketPaths } from '../protocol/events/framing.js';
import { requireShortPath } from '../protocol/events/sockets.js';
import { loadTransport } from '../protocol/transports/load.js';
import { reviewSchedule } from '../schedule/scheduler.js';
import { masterKeyName } from '../store/keys/master-key-name.js';
import { checkNamedPlugins } from '../tree/config-plugins.js';
import { masterEngines } from '../tree/extensions/supervised/engines.js';
import { allPillarRemotes, fileRemotes } from '../tree/fileserver/backends/git/remotes.js';
import { Roots } from '../tree/fileserver/backends/roots.js';
import { usesGitfs } from '../tree/fileserver/server.js';
import { str } from '../value/repr.js';
import { truthy } from '../value/value.js';
import { readKeySigner } from './auth/keys/key-signature.js';
import { loadMasterKeys } from './auth/keys/master-keys.js';
import { readRotations } from './auth/keys/rotations.js';
import { warnOfLaxSettings } from './lax-settings.js';
import { Rights } from './operator/acl/rights.js';
import { requireSafeSocketFolder } from './operator/credentials.js';
import { openBackends } from './operator/eauth/logins.js';
import { poolLayout } from './pools/layout.js';
import { ReactorTable } from './reactor/table.js';
import { mineGetRules } from './routes/mine.js';

const RETURNER_OPTIONS = ['event_return', 'master_job_cache', 'ext_job_cache'] as const;

export const MASTER_CHECKS: readonly StartCheck[] = [
  [['worker_pools', 'worker_threads'], ({ opts }) => poolLayout(opts)],
  [['master_use_pubkey_signature', 'pki_dir', 'keysize'], checkKeys],
  [['cachedir'], ({ opts }) => requireWritableFolder(opts.get('cachedir'), 'cachedir')],
  [['sock_dir'], checkSocketFolder],
  [[], ({ opts, log }) => warnOfLaxSettings(opts, log)],
  [['store_url'], checkStoreUrl],
  [['transport'], ({ opts }) => loadTransport(opts.get('transport'))],
  [['ext_pillar', 'master_tops'], checkNamedPlugins],
  [['gitfs_remotes'], ({ opts }) => usesGitfs(opts) && fileRemotes(opts)],
  [['ext_pillar'], ({ opts }) => allPillarRemotes(opts)],
  [['file_ignore_regex'], ({ opts }) => new Roots(opts, 'file_roots')],
  ...RETURNER_OPTIONS.map((option): StartCheck => [[option], (host) => checkReturnerOption(host, option)]),
  [['nodegroups'], warnOfNodegroups],
  [
    ['publisher_acl', 'publisher_acl_blacklist', 'external_auth', 'peer', 'peer_run', 'nodegroups'],
    ({ opts }) => new Rights(opts),
  ],
  [['external_auth', 'sharedsecret'], ({ opts, log }) => openBackends(opts, log)],
  [['mine_get'], ({ opts }) => mineGetRules(opts)],
  [['reactor'], ({ opts }) => ReactorTable.load(opts)],
  [['schedule'], ({ opts, log }) => reviewSchedule(opts.get('schedule'), log)],
  [
    ['schedule_returner'],
    (host) => host.opts.get('schedule').size > 0 && checkReturnerOption(host, 'schedule_returner'),
  ],
  [['engines'], (host) => truthy(host.opts.get('engines')) && masterEngines(host)],
  [['interface'], warnOfAddress],
  [['publish_port', 'ret_port', 'python_client_port', 'metrics'], checkPorts],
];

async function checkKeys({ opts, log }: CheckHost): Promise<void> {
  const [folder, bits] = [opts.get('pki_dir'), opts.get('keysize')];
  if (!existsSync(join(folder, 'minions'))) requireWritableFolder(folder, 'pki_dir');
  await reviewKeyPair(folder, masterKeyName(opts), bits, log);
  const signs = opts.get('master_sign_pubkey') && !opts.get('master_use_pubkey_signature');
  if (signs) await reviewKeyPair(folder, opts.get('master_sign_key_name'), bits, log);
  else readKeySigner(opts);
  const rotations = readRotations(opts);
  const names = [masterKeyName(opts), ...(signs ? [opts.get('master_sign_key_name')] : [])];
  if (rotations && names.every((name) => existsSync(join(folder, `${name}.pem`)))) loadMasterKeys(opts, rotations);
}

async function checkSocketFolder({ opts }: CheckHost): Promise<void> {
  const folder = opts.get('sock_dir');
  requireShortPath(eventSocketPaths(folder).pull);
  requireWritableFolder(folder, 'sock_dir');
  if (existsSync(folder)) await requireSafeSocketFolder(folder);
}

async function checkStoreUrl({ opts }: CheckHost): Promise<void> {
  const url = opts.get('store_url');
  if (url) new (await import('../store/postgres/servers.js')).Servers(url);
}

/** A faulty group stops only the commands that use it, unless an ACL names it. */
function warnOfNodegroups({ opts, log }: CheckHost): void {
  const nodegroups = opts.get('nodegroups');
  for (const name of nodegroups.keys()) {
    try {
      compileTarget(str(name), 'nodegroup', { nodegroups });
    } catch (error) {
      if (!isExplained(error)) throw error;
      log.warn(`The nodegroup '${str(name)}' cannot be used. ${error.message}`);
    }
  }
}

/** The address may yet come, as at boot, or be one that the kernel lets a program bind anyway. */
function warnOfAddress({ opts, log }: CheckHost): void {
  const address = opts.get('interface').replace(/^\[(.*)\]$/, '$1');
  const own = Object.entries(networkInterfaces()).flatMap(([name, held = []]) => [
    name,
    ...held.map((one) => one.address),
  ]);
  if (!/^(?:0\.0\.0\.0|::|\*|127\..*)$/.test(address) && !own.includes(address))
    log.warn(`'interface' is ${address}, which is not among this machine's addresses. The master may fail to listen.`);
}

async function checkPorts({ opts, log }: CheckHost): Promise<void> {
  const address = opts.get('interface');
  const listeners = [
    { option: 'publish_port', host: address, port: opts.get('publish_port') },
    { option: 'ret_port', host: address, port: opts.get('ret_port') },
  ];
  if (opts.get('python_client'))
    listeners.push({ option: 'python_client_port', host: '127.0.0.1', port: opts.get('python_client_port') });
  if (truthy(opts.get('metrics').get('enabled')))
    listeners.push({ option: 'metrics', ...(await import('./metrics.js')).metricsEndpoint(opts.get('metrics'), log) });
  for (const [at, { option, host, port }] of listeners.entries()) {
    const rival = listeners
      .slice(0, at)
      .find(
        (other) => port > 0 && other.port === port && (other.host === host || [other.host, host].includes('0.0.0.0')),
      );
    if (rival) throw new ConfigError(`The options '${option}' and '${rival.option}' both ask for port ${port}.`);
  }
}
