import { readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { flag, loginOf, option, runTool, safe, type ToolResult, tryTool } from '../../system/command/tool.js';
import { expandHome, fileParam } from '../../system/files/arguments.js';
import { isDirectory, isFile } from '../../system/files/inspect.js';
import { makeFolders, Permissions } from '../../system/files/permissions.js';
import { hasKeyring, WITHOUT_TRUST } from '../../system/files/signatures.js';
import { findUser } from '../../system/passwd.js';

const BATCH = ['gpg', '--batch', '--no-tty', '--status-fd', '2'];
const HOME_MODE = 0o700;

export const user = p
  .str("Whose keys to use, and who runs gpg; 'salt' stands for the config folder's gpgkeys")
  .optional();
export const gnupghome = fileParam.path("GnuPG's folder, if not the user's own").optional();
export const keyring = safe.line('The only keyring to use').optional();

/** The arguments that choose a set of keys. */
export interface Keychain extends Args<{ user: typeof user; gnupghome: typeof gnupghome }> {
  readonly keyring?: string | null;
}

export interface GpgResult extends ToolResult {
  /** The words of each status line. */
  readonly statuses: readonly (readonly string[])[];
  /** What gpg said for people. */
  readonly messages: string;
}

interface GpgInput {
  readonly stdin?: string | Uint8Array;
  readonly passphrase?: string;
  readonly timeoutMs?: number;
  /** Leave the database of trust as it is, so that keys' validity may be out of date. */
  readonly keepsTrust?: boolean;
}

function withStatuses(result: ToolResult): GpgResult {
  const lines = result.stderr.split('\n');
  const isStatus = (line: string): boolean => line.startsWith('[GNUPG:] ');
  const statuses = lines.filter(isStatus).map((line) => line.split(' ').slice(1));
  return { ...result, statuses, messages: lines.filter((line) => !isStatus(line)).join('\n') };
}

function accountOf({ user }: Keychain): string | null {
  return user === 'salt' ? null : user;
}

/** Undefined if the user does not exist, as may be so in a dry run. */
async function homeOf(ctx: Context, chain: Keychain): Promise<string | undefined> {
  if (chain.gnupghome) return resolve(chain.gnupghome);
  if (chain.user === 'salt') return join(dirname(ctx.opts.get('conf_file')), 'gpgkeys');
  if (chain.user === null) return process.env.GNUPGHOME || expandHome('~/.gnupg');
  const account = await findUser(chain.user);
  return account && ((await loginOf(ctx, chain.user))?.env.GNUPGHOME || join(account.home, '.gnupg'));
}

/** As for gpg, a keyring with no slash is in the home. */
export async function keyringPath(ctx: Context, chain: Keychain): Promise<string | undefined> {
  if (!chain.keyring) return undefined;
  return chain.keyring.includes('/')
    ? resolve(expandHome(chain.keyring))
    : join((await homeOf(ctx, chain)) ?? '/', chain.keyring);
}

/** A user decides where their own folder is, so a keyring in it is removed with their rights. */
export async function removeKeyring(ctx: Context, chain: Keychain, path: string): Promise<void> {
  if (chain.gnupghome || chain.keyring?.includes('/')) await rm(path);
  else await runTool(ctx, ['rm', '-f', '--', path], { login: await loginOf(ctx, accountOf(chain)) });
}

function keyringOptions(path: string | undefined): string[] {
  return path ? ['--no-default-keyring', ...option('--keyring', path)] : [];
}

/** Runs gpg as the user, whose folder is made if it is missing. A passphrase goes on standard input. */
export async function gpg(
  ctx: Context,
  chain: Keychain,
  words: readonly string[],
  input: GpgInput = {},
): Promise<GpgResult> {
  const [home, ring] = [await homeOf(ctx, chain), await keyringPath(ctx, chain)];
  if (!home) throw new CommandError(`User ${chain.user} does not exist`);
  const login = await loginOf(ctx, accountOf(chain));
  const common = join(home, 'common.conf');
  if (ring && isFile(common) && /^\s*use-keyboxd/m.test(readFileSync(common, 'utf8'))) {
    throw new CommandError(`gpg would ignore the keyring, as ${common} has use-keyboxd. Give another gnupghome.`);
  }
  const owner = login?.identity.user;
  if (owner && !chain.gnupghome && home !== join(owner.home, '.gnupg')) {
    // The user's own profile chose this path, so root must not make it for them.
    await runTool(ctx, ['mkdir', '-p', '-m', HOME_MODE.toString(8), '--', home], { login });
  } else {
    makeFolders(dirname(home));
    makeFolders(home, await Permissions.of(owner?.uid ?? null, owner?.gid ?? null, HOME_MODE));
  }
  const { passphrase, stdin = '', timeoutMs, keepsTrust } = input;
  const unlock = passphrase === undefined ? [] : ['--pinentry-mode', 'loopback', '--passphrase-fd', '0'];
  const sent = Buffer.concat([Buffer.from(passphrase === undefined ? '' : `${passphrase}\n`), Buffer.from(stdin)]);
  const start = [...BATCH, '--homedir', home, ...keyringOptions(ring)];
  // The check fails if a trusted key is in another keyring, and that must not fail the command itself.
  if (ring && !keepsTrust) await tryTool(ctx, [...start, '--check-trustdb'], { login });
  const trust = keepsTrust && !isFile(join(home, 'trustdb.gpg')) ? WITHOUT_TRUST : [];
  const argv = [...start, ...trust, ...flag('--no-auto-check-trustdb', ring || keepsTrust), ...unlock, ...words];
  return withStatuses(await tryTool(ctx, argv, { login, stdin: sent, timeoutMs }));
}

type RunGpg = (words: readonly string[], stdin?: Uint8Array) => Promise<GpgResult>;

/** `use` runs gpg with an empty folder, which is then removed. */
export function withScratchHome<T>(ctx: Context, use: (run: RunGpg) => Promise<T>): Promise<T> {
  return withTemporaryFolder('gpg', (home) =>
    use(async (words, stdin) =>
      withStatuses(await tryTool(ctx, [...BATCH, '--homedir', home, '--no-autostart', ...words], { stdin })),
    ),
  );
}

/** Runs a command that only reads, without making a folder or a keyring. Undefined if there are no keys to read. */
export async function readWithGpg(
  ctx: Context,
  chain: Keychain,
  words: readonly string[],
  input?: GpgInput,
): Promise<GpgResult | undefined> {
  const [home, ring] = [await homeOf(ctx, chain), await keyringPath(ctx, chain)];
  if (ring && !isFile(ring)) return undefined;
  if (home && (ring ? isDirectory(home) : hasKeyring(home))) return gpg(ctx, chain, words, input);
  return ring ? withScratchHome(ctx, (run) => run([...keyringOptions(ring), ...words])) : undefined;
}

export function statusesOf({ statuses }: Pick<GpgResult, 'statuses'>, keyword: string): (readonly string[])[] {
  return statuses.filter(([first]) => first === keyword).map((words) => words.slice(1));
}
