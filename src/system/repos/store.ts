import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { switchParam } from '../../plugin/switch-param.js';
import { str } from '../../value/repr.js';
import type { Dict, Value } from '../../value/value.js';
import { safe, textWithout } from '../command/tool.js';

const hexId = textWithout('', /^(?!(0x)?[\da-f]{8,64}$)/i, 'be a key ID of at least 8 hexadecimal digits');

/** YAML reads `0x1234ABCD` as a number. */
function keyIdsOf(value: Value): string[] {
  return p
    .list('')
    .coerce(value)
    .map((id) => (typeof id === 'number' || typeof id === 'bigint' ? id.toString(16).padStart(8, '0') : str(id)))
    .map((id) => hexId.coerce(id.replaceAll(' ', '')).replace(/^0x/i, '').toUpperCase());
}

export const removalParams = {
  ppa: safe.word('Ubuntu: a personal package archive, as `owner/name`').optional(),
  keyid: new Param('apt: the IDs of the signing keys', 'list', keyIdsOf).default([]),
  basedir: safe.list(safe.line('dnf: the folders of repository files; by default `/etc/yum.repos.d`'), ',').default([]),
  copr: safe.word('dnf: a Copr project, as `owner/project`').optional(),
  keyid_ppa: switchParam("Ubuntu: when removing a PPA, ask Launchpad for its key's ID and remove that key too").default(
    false,
  ),
  ppa_auth: p.unsupported("Give the private archive's `deb` line instead."),
};

export const repoSettingParams = {
  ...removalParams,
  enabled: switchParam('Whether the repository is used').optional(),
  disabled: switchParam('The opposite of `enabled`').optional(),
  humanname: safe.line("dnf and zypper: the repository's description").optional(),
  comments: safe.list(safe.line('Comments to keep with it')).optional(),
  file: textWithout('The file for a new repository', /^(?!\/)|\0/, 'be an absolute path').optional(),
  clean_file: switchParam('apt: leave nothing else in `file`').default(false),
  dist: safe.word('apt: the suite, in place of the one in the line').optional(),
  comps: safe.list(safe.word('apt: the components, in place of those in the line'), ',').optional(),
  architectures: safe.list(safe.word('apt: the architectures to fetch'), ',').optional(),
  signedby: safe.word("apt: the keyring, in place of the line's `signed-by`").optional(),
  trusted: switchParam('apt: use it without checking signatures').optional(),
  key_url: p.str('apt: the URL of the signing key').optional(),
  key_text: p.str('apt: the signing key, armoured').optional(),
  keyserver: safe.word('apt: where to fetch `keyid` from').optional(),
  allow_insecure_key: switchParam('apt: accept a `key_url` on plain HTTP').default(true),
  aptkey: switchParam('apt: with no `signed-by`, trust the key for every repository').default(true),
  refresh: switchParam(
    "apt: refresh the repositories' lists after a change, as by default. zypper: its `autorefresh`",
  ).optional(),
  refresh_db: switchParam('The old name of `refresh`').optional(),
  consolidate: switchParam('apt: with a change, merge all one-line sources into `/etc/apt/sources.list`').default(
    false,
  ),
  kwargs: p.extra("dnf and zypper: the repository's options, such as `baseurl` and `gpgcheck`"),
};

export type RemovalRequest = Args<typeof removalParams>;

export interface RepoRequest extends Args<typeof repoSettingParams> {
  readonly saltenv: string;
  readonly warn: (message: string) => void;
}

export interface RepoChange {
  /** The old and new value of each setting, or undefined for a new repository. */
  readonly differences: Dict | undefined;
  write(): Promise<void>;
  /** What follows a write, and may fail without undoing it. */
  finish?(): Promise<unknown>;
}

/** The result of a removal says what was done. */
export type Removal = () => Promise<Value>;

/** The files that define one package manager's repositories. Only what a plan returns changes anything. */
export interface RepoStore {
  /** Salt's `pkg.mod_repo` gives the settings themselves, not a mapping from the repository to them. */
  readonly givesBareRecord?: boolean;
  list(request: RemovalRequest): Dict;
  find(ctx: Context, repo: string, request: RemovalRequest): Dict | undefined;
  /** There is no change if the repository is as asked. */
  planChange(ctx: Context, repo: string, request: RepoRequest): RepoChange | undefined;
  /** There is no removal if there is no such repository. */
  planRemoval(ctx: Context, repo: string, request: RemovalRequest): Removal | undefined;
}

export function isEnabled({ enabled, disabled }: RepoRequest): boolean | null {
  if (enabled !== null && disabled !== null) throw new ArgumentError('Only one of enabled/disabled is allowed');
  return enabled ?? (disabled === null ? null : !disabled);
}
