import type { Stats } from 'node:fs';
import { posix } from 'node:path';
import type { LiveConfig } from '../../config/live.js';
import type { Awaitable } from '../../core/awaitable.js';
import { gzip } from '../../core/gzip.js';
import { p } from '../../plugin/params.js';
import { FILE_STATS_COMMAND, MASTER_TOPS_FIELD, MOST_FILES_AT_ONCE } from '../../protocol/extensions.js';
import { fieldsOf } from '../../protocol/file-questions.js';
import type { Listing } from '../../tree/fileserver/backends/listing.js';
import type { FoundFile } from '../../tree/fileserver/backends/roots.js';
import type { FileHost } from '../../tree/fileserver/backends/source.js';
import { type FileServer, openFileServer } from '../../tree/fileserver/server.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { type MinionRoute, type MinionRoutes, minionRoute } from '../auth/route.js';
import { FileQuestions } from './file-questions.js';

/** The master's options that govern a minion's state runs. Nothing else of its config is ever sent. */
const IMPOSED_OPTIONS = [
  'top_file_merging_strategy',
  'env_order',
  'default_top',
  'renderer',
  'failhard',
  'state_top',
  'state_top_saltenv',
  'nodegroups',
  'state_aggregate',
  'state_auto_order',
  'state_events',
  'jinja_env',
  'jinja_sls_env',
  'jinja_lstrip_blocks',
  'jinja_trim_blocks',
] as const;

/** The file server: `file_roots` and `gitfs`, which every accepted minion may read. */
export function fileRoutes(config: LiveConfig, host: FileHost): MinionRoutes {
  const { opts } = host;
  const server = config.derived((next) => openFileServer({ ...host, opts: next }));
  const saltenv = p.str('The environment').optional();
  const listing = (pick: (found: Listing) => Value): MinionRoute =>
    minionRoute({ saltenv, prefix: p.str('What paths must start with').optional() }, async (_who, body) =>
      pick(await server().listing(body.saltenv ?? 'base', body.prefix ?? '')),
    );
  const listings: MinionRoutes = {
    _file_list: listing((found) => found.files),
    _dir_list: listing((found) => found.dirs),
    _file_list_emptydirs: listing((found) => found.emptyDirs),
    _symlink_list: listing((found) => new Dict(found.symlinks)),
    _file_envs: () => server().envs(),
    _master_opts: async () =>
      dict({ file_roots: new Dict((await server().envs()).map((name) => [name, []])) })
        .update(IMPOSED_OPTIONS.map((name) => [name, config.opts.value(name)]))
        .update(opts.get('master_tops').size > 0 ? [[MASTER_TOPS_FIELD, true]] : []),
  };
  return { ...listings, ...singleFileRoutes(server, opts.get('file_buffer_size'), listings) };
}

function singleFileRoutes(server: () => FileServer, chunkSize: number, listings: MinionRoutes): MinionRoutes {
  const file = { path: p.str("The path below the environment's root"), saltenv: p.str('The environment').optional() };
  const chunk = { ...file, loc: p.int('The offset'), gzip: p.int('A level of compression').optional() };
  const batch = { files: p.list('Pairs of an environment and a path'), questions: p.list('Questions').optional() };
  const questions = new FileQuestions();
  const find = (body: { path: string; saltenv: string | null }): Awaitable<FoundFile | undefined> =>
    server().find(body.saltenv ?? 'base', relativePath(body.path));
  const hash = async (found: FoundFile): Promise<Dict> =>
    dict({ hsum: await server().hash(found), hash_type: server().hashType });
  const lookedAhead = async (pair: Value): Promise<Value> => {
    const [saltenv, path] = sequenceOf(pair) ?? [];
    const found = typeof saltenv === 'string' && typeof path === 'string' ? await find({ saltenv, path }) : undefined;
    return found && found.stats.size <= chunkSize ? [await hash(found), statList(found.stats)] : null;
  };
  return {
    _file_find: minionRoute(file, async (_who, body) => {
      const found = await find(body);
      if (!found) return dict({ path: '', rel: '' });
      return dict({ path: found.path, rel: relativePath(body.path), stat: statList(found.stats), back: 'roots' });
    }),
    _file_hash: minionRoute(file, async (_who, body) => {
      const found = await find(body);
      return found ? hash(found) : '';
    }),
    _file_hash_and_stat: minionRoute(file, async (_who, body) => {
      const found = await find(body);
      return found ? [await hash(found), statList(found.stats)] : ['', null];
    }),
    [FILE_STATS_COMMAND]: minionRoute(batch, async (who, body) => {
      if (body.questions) {
        return questions.answer(body.questions, {
          server: server(),
          find,
          route: async (question) => (await listings[question.command]?.(who, fieldsOf(question))) as Value,
        });
      }
      const answers: Value[] = [];
      for (const pair of body.files.slice(0, MOST_FILES_AT_ONCE))
        answers.push(await lookedAhead(pair).catch(() => null));
      return answers;
    }),
    _serve_file: minionRoute(chunk, async (_who, body) => {
      const found = body.loc >= 0 ? await find(body) : undefined;
      if (!found) return dict({ data: '', dest: '' });
      const [data, dest] = [await server().readChunk(found, body.loc, chunkSize), relativePath(body.path)];
      if (!body.gzip || data.length === 0) return dict({ data, dest });
      return dict({ data: await gzip(data, body.gzip), dest, gzip: body.gzip });
    }),
  };
}

/** A leading bar is Salt's mark for a path whose `?` is not the start of a query. */
function relativePath(path: string): string {
  return posix.normalize(path.replace(/^\|/, ''));
}

/** Returns Python's `os.stat` as a list. */
function statList({ mode, ino, dev, nlink, uid, gid, size, atimeMs, mtimeMs, ctimeMs }: Stats): Value[] {
  const seconds = [atimeMs, mtimeMs, ctimeMs].map((ms) => Math.floor(ms / 1000));
  return [mode, ino, dev, nlink, uid, gid, size, ...seconds].map((n) => (Number.isSafeInteger(n) ? n : BigInt(n)));
}
