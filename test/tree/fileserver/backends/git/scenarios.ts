import { join } from 'node:path';
import { repositoryAt } from './repository.js';

const top = (env: string, sls: string) => `${env}: {'*': [${sls}]}`;

/** Configs that both Salt and Saltpan are given, by name. Salt's answers are in fixtures/git/salt.json. */
export function scenarios(folder: string): Record<string, object> {
  const [states, pillar, extra] = ['states', 'pillar', 'extra'].map((name) => repositoryAt(join(folder, name)));
  states.commit({ which: 'master', 'sub/which': 'sub', 'sub/deep/é x.sh': 'run' }, { 'sub/link': '../which' });
  states.git('tag', '-am', 'release', 'v1');
  states.branch('dev', { which: 'dev', 'sub/which': 'dev sub' });
  states.branch('feature/x', { which: 'feature' });
  pillar.commit({ 'top.sls': top('{{ saltenv }}', 'a'), 'a.sls': 'a: {from: master, m: 1}' });
  pillar.branch('dev', { 'a.sls': 'a: {from: dev, d: 1}' });
  pillar.branch('nested', { 'p/top.sls': top('base', 'shared.b'), 'q/top.sls': top('base', 'b') });
  extra.commit({ 'b.sls': 'b: {{ grains.id }}' });
  const gitfs = (settings: object[], global = {}) => ({
    fileserver_backend: ['gitfs'],
    gitfs_remotes: [settings.length > 0 ? { [states.url]: settings } : states.url],
    ...global,
  });
  const git = (...remotes: unknown[]) => ({ ext_pillar: [{ git: remotes }] });
  const nested = (root: string) => ({ [`nested ${pillar.url}`]: [{ env: 'base' }, { root }] });
  return {
    plain: gitfs([]),
    placed: gitfs([{ mountpoint: 'salt://m' }], { gitfs_root: 'sub/' }),
    mapped: gitfs([{ base: 'dev' }, { saltenv: [{ qa: [{ ref: 'feature/x' }] }] }], {
      gitfs_saltenv: [{ v1: [{ root: 'sub' }] }],
    }),
    unmapped: gitfs([{ disable_saltenv_mapping: true }, { saltenv: [{ qa: [{ ref: 'dev' }] }] }]),
    'branches only': gitfs([{ ref_types: ['branch'] }]),
    fallback: gitfs([{ fallback: 'dev' }]),
    'all saltenvs': gitfs([{ all_saltenvs: 'dev' }]),
    filtered: gitfs([], { gitfs_saltenv_whitelist: ['base', 'd*', 'v\\d'], gitfs_saltenv_blacklist: ['dev'] }),
    'pillar of two branches': git(`master ${pillar.url}`, `dev ${pillar.url}`),
    'pillar of one pillarenv': { ...git(`master ${pillar.url}`, `dev ${pillar.url}`), pillarenv: 'base' },
    'pillar by request': { ...git(`__env__ ${pillar.url}`), pillarenv: 'dev' },
    'pillar by request of none': { ...git(`__env__ ${pillar.url}`), pillarenv: 'qa' },
    'pillar by fallback': { ...git({ [`__env__ ${pillar.url}`]: [{ fallback: 'dev' }] }), pillarenv: 'qa' },
    'pillar with another base': { ...git(`__env__ ${pillar.url}`), git_pillar_base: 'dev' },
    'pillar with a mount': git(nested('p'), { [`master ${extra.url}`]: [{ mountpoint: 'shared' }] }),
    'pillar with includes': git(nested('q'), `master ${extra.url}`),
    'pillar of commands': {
      ext_pillar: [{ cmd_yaml: 'echo "a: {id: %s, n: 1.0}" | cat' }, { cmd_json: `echo '{"a": {"j": "%s"}}'` }],
    },
  };
}

/** Asked of every scenario, as the text of a template. */
export const SURVEY = `{% set found = {} %}
{%- for env in ['base', 'dev', 'v1', 'qa', 'feature/x', 'master'] if 'gitfs' in opts.fileserver_backend %}
{%- do found.update({env: {
  'files': salt['cp.list_master'](env), 'dirs': salt['cp.list_master_dirs'](env),
  'links': salt['cp.list_master_symlinks'](env) | list,
  'which': salt['cp.get_file_str']('salt://which', env) or salt['cp.get_file_str']('salt://m/which', env),
  'link': salt['cp.get_file_str']('salt://sub/link', env) or salt['cp.get_file_str']('salt://m/link', env)}}) %}
{%- endfor %}
{{- {'files': found, 'envs': salt['cp.envs']() | sort if found else [], 'pillar': pillar} | tojson }}`;
