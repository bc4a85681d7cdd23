// A cluster is one server's data: a folder that initdb fills, or one of Debian's, which has a version and a name.
// A new one takes its default locale from the environment, so these programs do not get the usual LC_ALL=C.
import { existsSync } from 'node:fs';
import { chown, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, impossible, type StateTable, settled } from '../../plugin/state.js';
import { flag, option, runTool, safe, toolFailure, tryTool } from '../../system/command/tool.js';
import {
  changeIf,
  creation,
  existence,
  nothingToRemove,
  planChange,
  planObject,
  removal,
  Unreachable,
} from '../../system/databases/objects.js';
import { which } from '../../system/which.js';
import { Dict, dict } from '../../value/value.js';
import { programAs } from './psql.js';

const folder = p.str('The data folder');
const locale = p.str('The default locale').optional();
const checksums = p.bool('Keep checksums of data pages');
const initParams = {
  name: folder,
  auth: p.str('The method of authentication').default('password'),
  user: p.str("The superuser's name; by default `runas`").optional(),
  password: safe.line("The superuser's password").optional(),
  encoding: p.str('The default encoding').default('UTF8'),
  locale,
  waldir: p.str('A folder for the write-ahead log').optional(),
  checksums: checksums.default(false),
  runas: p.str('The system user who owns the folder; `postgres` by default').optional(),
};

const cluster = {
  version: safe.word("PostgreSQL's major version"),
  name: safe.word("The cluster's name").default('main'),
};
const createParams = {
  ...cluster,
  port: p.int('Its port').optional(),
  locale,
  encoding: initParams.encoding.optional(),
  datadir: folder.optional(),
  allow_group_access: p.bool("Let the owner's group read the data").optional(),
  data_checksums: checksums.optional(),
  wal_segsize: p.str('The size of a segment of the write-ahead log, in MB').optional(),
};

function isInitialized(path: string): boolean {
  // Debian keeps postgresql.conf elsewhere, so the version file alone tells.
  return existsSync(join(path, 'PG_VERSION'));
}

async function initialize(ctx: Context, a: Args<typeof initParams>): Promise<void> {
  const account = a.runas || 'postgres';
  const { program, ...options } = await programAs(ctx, 'initdb', account);
  await withTemporaryFolder('initdb', async (temporary) => {
    const passwordFile = a.password === null ? null : join(temporary, 'password');
    if (passwordFile) {
      await writeFile(passwordFile, `${a.password}\n`, { mode: 0o600 });
      const owner = options.login?.identity.user;
      // The folder goes last, as its new owner could put a link in the file's place.
      if (owner) for (const path of [passwordFile, temporary]) await chown(path, owner.uid, owner.gid);
    }
    const words = [
      ...[program, '--pgdata', a.name, '--username', a.user ?? account, '--auth', a.auth, '--encoding', a.encoding],
      ...option('--locale', a.locale),
      ...option('--waldir', a.waldir),
      ...flag('--data-checksums', a.checksums),
      ...option('--pwfile', passwordFile),
    ];
    await runTool(ctx, words, { ...options, env: { LC_ALL: options.login?.env.LC_ALL ?? '' } });
  });
}

async function listClusters(ctx: Context): Promise<Map<string, Dict>> {
  if (!which('pg_lsclusters'))
    throw new Unreachable("pg_lsclusters was not found. It is in Debian's postgresql-common");
  const lines = (await runTool(ctx, ['pg_lsclusters', '--no-header'])).matchAll(
    /^(\S+) +(\S+) +(\d+) +(\S+) +(\S+) +(.+?) +(\S+) *$/gm,
  );
  return new Map(
    Array.from(lines, ([, version, name, port, status, user, datadir, log]) => [
      `${version}/${name}`,
      dict({ port: Number(port), status, user, datadir, log }),
    ]),
  );
}

async function findCluster(ctx: Context, a: Args<typeof cluster>): Promise<Dict | undefined> {
  return (await listClusters(ctx)).get(`${a.version}/${a.name}`);
}

async function runClusterTool(ctx: Context, words: readonly string[]): Promise<Dict> {
  const result = await tryTool(ctx, words, { env: { LC_ALL: process.env.LC_ALL ?? '' } });
  if (result.retcode !== 0) throw toolFailure(words[0] ?? '', result);
  return dict({ pid: result.pid, retcode: 0, stdout: result.stdout, stderr: result.stderr });
}

function createCluster(ctx: Context, a: Args<typeof createParams>): Promise<Dict> {
  return runClusterTool(ctx, [
    'pg_createcluster',
    ...option('--port', a.port),
    ...option('--locale', a.locale),
    ...option('--encoding', a.encoding),
    ...option('--datadir', a.datadir),
    ...[a.version, a.name, '--'],
    ...flag('--allow-group-access', a.allow_group_access),
    ...flag('--data-checksums', a.data_checksums),
    ...option('--wal-segsize', a.wal_segsize),
  ]);
}

function dropCluster(ctx: Context, a: Args<typeof cluster>, stop: boolean): Promise<Dict> {
  return runClusterTool(ctx, ['pg_dropcluster', ...flag('--stop', stop), a.version, a.name]);
}

export const clusterFunctions: FunctionTable = {
  datadir_exists: defineFunction({
    summary: 'Say whether a folder holds the data of a server.',
    params: { name: folder },
    run: (a) => isInitialized(a.name),
  }),
  datadir_init: defineFunction({
    summary: 'Fill a data folder with `initdb`.',
    params: initParams,
    run: (a, ctx) => changeIf(!isInitialized(a.name), () => initialize(ctx, a)),
  }),
  cluster_list: defineFunction({
    summary: "List Debian's clusters.",
    params: { verbose: p.bool('Describe each').default(false) },
    run: async (a, ctx) => {
      const clusters = await listClusters(ctx);
      return a.verbose ? new Dict(clusters) : [...clusters.keys()];
    },
  }),
  cluster_exists: defineFunction({
    summary: "Say whether one of Debian's clusters exists.",
    params: cluster,
    run: (a, ctx) => existence(ctx, findCluster(ctx, a)),
  }),
  cluster_create: defineFunction({
    summary: 'Add a cluster on Debian, without starting it.',
    params: createParams,
    run: (a, ctx) => createCluster(ctx, a),
  }),
  cluster_remove: defineFunction({
    summary: 'Remove a cluster on Debian, with all its data.',
    params: { ...cluster, stop: p.bool('Stop it first if it is running').default(false) },
    run: async (a, ctx) =>
      (await dropCluster(ctx, a, a.stop)).set('changes', `Successfully removed cluster ${a.version}/${a.name}`),
  }),
};

export const initdbStates: StateTable = {
  present: defineState({
    summary: 'Make sure that a data folder has been filled by `initdb`.',
    params: initParams,
    plan: (a, ctx) => {
      const subject = `Postgres data directory ${a.name}`;
      if (isInitialized(a.name)) return settled(`${subject} is already present`);
      return planChange({
        would: `${subject} is set to be initialized`,
        did: `${subject} has been initialized`,
        failure: `${subject} initialization failed`,
        changes: dict().set(a.name, 'Present'),
        make: () => initialize(ctx, a),
      });
    },
  }),
};

export const clusterStates: StateTable = {
  present: defineState({
    summary: "Make sure that one of Debian's clusters exists.",
    params: createParams,
    plan: (a, ctx, site) =>
      planObject(site, findCluster(ctx, a), (found) => {
        const id = `${a.version}/${a.name}`;
        if (!found) return planChange({ ...creation('Cluster', id), make: () => createCluster(ctx, a) });
        const differs =
          (a.port && a.port !== found.get('port')) ||
          (a.datadir && a.datadir.replace(/\/+$/, '') !== found.get('datadir'));
        return differs
          ? impossible(`Cluster ${id} has wrong parameters which couldn't be changed on fly.`)
          : settled(`Cluster ${id} is already present`);
      }),
  }),
  absent: defineState({
    summary: "Make sure that one of Debian's clusters does not exist. It is stopped, and its data is removed.",
    params: cluster,
    plan: (a, ctx, site) =>
      planObject(site, findCluster(ctx, a), (found) => {
        const id = `${a.version}/${a.name}`;
        if (!found) return settled(nothingToRemove('Cluster', id));
        const changes = dict().set(a.name, 'Absent');
        return planChange({ ...removal('Cluster', id), changes, make: () => dropCluster(ctx, a, true) });
      }),
  }),
};
