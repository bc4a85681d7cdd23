import { text } from '../../../../config/options/option.js';
import type { Opts } from '../../../../config/opts.js';
import { OPTIONS, type OptionName } from '../../../../config/table.js';
import { ConfigError } from '../../../../core/errors.js';
import { str } from '../../../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../../../value/value.js';
import { type GitOrigin, originOf, shownUrl } from './origin.js';

const REF_TYPES = ['branch', 'tag', 'sha'] as const;
export type RefType = (typeof REF_TYPES)[number];

type RemoteKind = 'gitfs' | 'git_pillar';

/** Which part of a repository is served, and where. Neither has a slash at either end. */
export interface RemoteMount {
  readonly root: string;
  readonly mountpoint: string;
}

export interface Remote extends RemoteMount {
  /** The remote as the config names it, without credentials. */
  readonly id: string;
  readonly name: string;
  readonly origin: GitOrigin;
  readonly base: string;
  readonly fallback: string;
  readonly allSaltenvs: string;
  readonly refTypes: readonly RefType[];
}

type EnvSettings = Partial<RemoteMount & { readonly ref: string }>;

export interface FileRemote extends Remote {
  readonly saltenvs: ReadonlyMap<string, EnvSettings>;
  readonly mapsRefs: boolean;
  readonly whitelist: readonly string[];
  readonly blacklist: readonly string[];
}

export interface PillarRemote extends Remote {
  readonly branch: string;
  readonly env: string;
}

const CONTENT_SETTINGS = ['all_saltenvs', 'base', 'fallback', 'mountpoint', 'name', 'ref_types', 'root'];
const FETCH_SETTINGS = ['depth', 'proxy', 'refspecs', 'ssl_verify', 'update_interval'];
const LOGIN_SETTINGS = ['insecure_auth', 'passphrase', 'password', 'privkey', 'pubkey', 'user'];
const SHARED_SETTINGS = [...CONTENT_SETTINGS, ...FETCH_SETTINGS, ...LOGIN_SETTINGS];
const OWN_SETTINGS = {
  gitfs: ['disable_saltenv_mapping', 'saltenv', 'saltenv_blacklist', 'saltenv_whitelist'],
  git_pillar: ['env'],
};

/** One entry of a list of remotes. A setting that it lacks comes from the option of that name. */
export class RemoteSettings {
  /** The URL, which for pillar may follow a branch. */
  readonly heading: string;
  readonly own: ReadonlyMap<string, Value>;

  constructor(
    private readonly opts: Opts,
    private readonly role: RemoteKind,
    entry: Value,
  ) {
    const [heading, settings] = entry instanceof Dict && entry.size === 1 ? ([...entry][0] ?? []) : [entry];
    if (typeof heading !== 'string' || heading.trim() === '') {
      throw new ConfigError(`A ${role} remote must be a URL, or a URL and a colon with a list of settings below it.`);
    }
    this.heading = heading.trim();
    this.own = this.pairs(settings, 'its settings', [...SHARED_SETTINGS, ...OWN_SETTINGS[role]]);
  }

  value(name: string): Value {
    const key = `${this.role}_${name}`;
    const [option, given] = [OPTIONS.get(key), this.own.get(name)];
    if (given === undefined || given === null) return option ? this.opts.value(key as OptionName) : '';
    const type = option?.type ?? text;
    return type.read(given) ?? this.refuse(`'${name}' must be ${type.wanted}`);
  }

  text(name: string): string {
    return str(this.value(name));
  }

  texts(name: string): string[] {
    const value = this.value(name);
    return (sequenceOf(value) ?? [value]).map(str).filter((item) => item !== '');
  }

  /** Salt writes a mapping as a list of single entries. */
  pairs(value: Value | undefined, subject: string, allowed?: readonly string[]): Map<string, Value> {
    const pairs = new Map<string, Value>();
    for (const item of sequenceOf(value ?? []) ?? [value]) {
      if (!(item instanceof Dict)) this.refuse(`${subject} must be a list of 'name: value' entries`);
      for (const [name, setting] of item) pairs.set(str(name), setting);
    }
    const unknown = allowed && [...pairs.keys()].find((name) => !allowed.includes(name));
    if (unknown) this.refuse(`'${unknown}' is not supported in ${subject}. Use ${allowed.toSorted().join(', ')}`);
    return pairs;
  }

  refuse(fault: string): never {
    throw new ConfigError(`The ${this.role} remote '${shownUrl(this.heading)}' cannot be used: ${fault}.`);
  }
}

export function fileRemotes(opts: Opts): FileRemote[] {
  return opts.get('gitfs_remotes').map((entry) => {
    const settings = new RemoteSettings(opts, 'gitfs', entry);
    const remote = remoteOf(settings, settings.heading);
    const saltenvs = envSettings(settings, opts.value('gitfs_saltenv'));
    const own = envSettings(settings, settings.own.get('saltenv'));
    for (const [name, changes] of own) saltenvs.set(name, { ...saltenvs.get(name), ...changes });
    return {
      ...remote,
      base: own.get('base')?.ref ?? remote.base,
      saltenvs,
      mapsRefs: !settings.value('disable_saltenv_mapping'),
      whitelist: settings.texts('saltenv_whitelist'),
      blacklist: settings.texts('saltenv_blacklist'),
    };
  });
}

/** The remotes of one `git` entry of `ext_pillar`. */
export function pillarRemotes(opts: Opts, entries: Value): PillarRemote[] {
  return (sequenceOf(entries) ?? [entries]).map((entry) => {
    const settings = new RemoteSettings(opts, 'git_pillar', entry);
    const [, branch = opts.get('git_pillar_branch'), url = settings.heading] =
      /^(\S+)\s+(.*)$/s.exec(settings.heading) ?? [];
    return { ...remoteOf(settings, url), branch, env: settings.text('env') };
  });
}

export function allPillarRemotes(opts: Opts): PillarRemote[] {
  return opts.get('ext_pillar').flatMap((source) => {
    const entries = source instanceof Dict ? source.get('git') : undefined;
    return entries === undefined ? [] : pillarRemotes(opts, entries);
  });
}

function remoteOf(settings: RemoteSettings, url: string): Remote {
  const refType = (name: string): RefType =>
    REF_TYPES.find((type) => type === name.toLowerCase()) ??
    settings.refuse(`'ref_types' takes ${REF_TYPES.join(', ')}, not '${name}'`);
  return {
    id: shownUrl(settings.heading),
    name: settings.text('name'),
    origin: originOf(settings, url),
    base: settings.text('base'),
    fallback: settings.text('fallback'),
    allSaltenvs: settings.text('all_saltenvs'),
    refTypes: settings.texts('ref_types').map(refType),
    root: folderName(settings.text('root')),
    mountpoint: folderName(settings.text('mountpoint')),
  };
}

function envSettings(settings: RemoteSettings, given: Value | undefined): Map<string, EnvSettings> {
  const found = new Map<string, EnvSettings>();
  for (const [saltenv, entries] of settings.pairs(given, "'saltenv'")) {
    const pairs = settings.pairs(entries, `the environment '${saltenv}'`, ['mountpoint', 'ref', 'root']);
    const read = (name: string, value: Value): string => (name === 'ref' ? str(value) : folderName(str(value ?? '')));
    found.set(saltenv, Object.fromEntries(Array.from(pairs, ([name, value]) => [name, read(name, value)])));
  }
  return found;
}

function folderName(path: string): string {
  const parts = path.replace(/^salt:\/\//, '').split('/');
  return parts.filter((part) => part !== '' && part !== '.').join('/');
}
