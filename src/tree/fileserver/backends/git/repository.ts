import { existsSync } from 'node:fs';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { temporaryBeside } from '../../../../core/atomic-write.js';
import { CommandError } from '../../../../core/errors.js';
import { runProgram } from '../../../../core/process.js';
import { escapeControls } from '../../../../core/text.js';
import type { GitOrigin } from './origin.js';

const TIMEOUT_MINUTES = 10;
const LONGEST_ERROR_TEXT = 1000;

/** Git's other variables, as in a hook that runs `salt-run`, would point it elsewhere or overrule `ssl_verify`. */
const INHERITED = /^(?!GIT_)|^GIT_(?:SSH|SSL_(?!NO_VERIFY)|EXEC_PATH$|CONFIG_(?:GLOBAL|SYSTEM|NOSYSTEM)$)/;

type GitSetting = readonly [name: string, value: string];

/** Files come out byte for byte, no hook runs, and nothing is left running, whatever this machine's git config says. */
const FIXED_SETTINGS: readonly GitSetting[] = [
  ['core.autocrlf', 'false'],
  ['core.attributesFile', '/dev/null'],
  ['core.hooksPath', '/dev/null'],
  ['core.fsmonitor', ''],
  ['gc.autoDetach', 'false'],
  ['maintenance.autoDetach', 'false'],
  ['http.lowSpeedLimit', '1'],
  ['http.lowSpeedTime', '60'],
];

/** Only the given key is offered, and a server that falls silent is given up within a minute or so. */
const SSH_OPTIONS: readonly string[] = [
  'IdentitiesOnly=yes',
  'PreferredAuthentications=publickey',
  'ConnectTimeout=60',
  'ServerAliveInterval=20',
];

interface GitInvocation {
  readonly stdin?: string;
  readonly settings?: readonly GitSetting[];
  readonly env?: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
}

/** A bare repository, worked through the `git` program. URLs and secrets go in its environment, never its arguments. */
export class Repository {
  constructor(private readonly path: string) {}

  async run(args: readonly string[], { stdin, settings = [], env, signal }: GitInvocation = {}): Promise<string> {
    const all = [...FIXED_SETTINGS, ...settings];
    const result = await runProgram(['git', ...args], {
      stdin,
      signal,
      cwd: '/',
      timeoutMs: TIMEOUT_MINUTES * 60_000,
      env: {
        ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name))),
        ...Object.fromEntries(all.map(([name], at) => [`GIT_CONFIG_KEY_${at}`, name])),
        ...Object.fromEntries(all.map(([, value], at) => [`GIT_CONFIG_VALUE_${at}`, value])),
        GIT_CONFIG_COUNT: String(all.length),
        GIT_DIR: this.path,
        GIT_ALLOW_PROTOCOL: 'file:git:http:https:ssh',
        GIT_ATTR_NOSYSTEM: '1',
        GIT_TERMINAL_PROMPT: '0',
        LC_ALL: 'C',
        ...env,
      },
    });
    if (result.timedOut) throw new CommandError(`git ${args[0]} took more than ${TIMEOUT_MINUTES} minutes`);
    if (result.truncated) throw new CommandError(`git ${args[0]} printed more than can be read`);
    if (result.retcode === 0) return result.stdout.toString();
    const errorText = withoutSecrets(result.stderr.toString(), env).trim().replace(/\s+/g, ' ');
    throw new CommandError(escapeControls(errorText.slice(0, LONGEST_ERROR_TEXT)) || `git ${args[0]} failed`);
  }

  /** The caller holds the mirror's lock. */
  async fetch(origin: GitOrigin, signal: AbortSignal): Promise<void> {
    await this.#prepare(signal);
    const settings: GitSetting[] = [
      ['remote.origin.url', origin.url],
      ...origin.refspecs.map((refspec): GitSetting => ['remote.origin.fetch', refspec]),
      ['http.sslVerify', String(origin.sslVerify)],
    ];
    const env = await this.#sshEnvironment(origin);
    if (origin.proxy) settings.push(['http.proxy', origin.proxy]);
    if (origin.login) {
      const answer = `!f() { printf 'username=%s\\npassword=%s\\n' "$SALTPAN_USER" "$SALTPAN_PASSWORD"; }; f`;
      // The helper is set for this site alone, so that a redirect to another gets no password.
      settings.push(['credential.helper', ''], [`credential.${origin.login.site}.helper`, answer]);
      Object.assign(env, { SALTPAN_USER: origin.login.user, SALTPAN_PASSWORD: origin.login.password });
    }
    const flags = ['--quiet', '--prune', '--no-tags', '--no-recurse-submodules'];
    if (origin.depth > 0) flags.push(`--depth=${origin.depth}`);
    await this.run(['fetch', ...flags, 'origin'], { settings, env, signal });
  }

  /** Replaces the repository with a new copy, once that is whole. The caller holds the mirror's lock. */
  async fetchAfresh(origin: GitOrigin, signal: AbortSignal): Promise<void> {
    const [fresh, old] = [`${this.path}.fresh`, `${this.path}.old`];
    const tidy = (): Promise<unknown> =>
      Promise.all([fresh, old].map((path) => rm(path, { recursive: true, force: true })));
    await tidy();
    try {
      await new Repository(fresh).fetch(origin, signal);
      if (existsSync(this.path)) await rename(this.path, old);
      await rename(fresh, this.path);
    } finally {
      await tidy();
    }
  }

  async #prepare(signal: AbortSignal): Promise<void> {
    if (!existsSync(this.path)) {
      const draft = temporaryBeside(this.path);
      await mkdir(draft);
      await new Repository(draft).run(['init', '--quiet', '--bare', '--template='], { signal });
      await rename(draft, this.path);
    }
    // A git that was killed leaves locks that would fail every later fetch.
    const refs = await readdir(join(this.path, 'refs'), { recursive: true });
    const locks = [
      'packed-refs.lock',
      'shallow.lock',
      ...refs.filter((ref) => ref.endsWith('.lock')).map((ref) => `refs/${ref}`),
    ];
    for (const lock of locks) await rm(join(this.path, lock), { force: true });
  }

  async #sshEnvironment({ privkey, passphrase }: GitOrigin): Promise<NodeJS.ProcessEnv> {
    if (!privkey) return {};
    const ssh = `ssh -i "$SALTPAN_KEY" ${SSH_OPTIONS.map((option) => `-o ${option}`).join(' ')}`;
    if (!passphrase) return { SALTPAN_KEY: privkey, GIT_SSH_COMMAND: `${ssh} -o BatchMode=yes` };
    const askpass = join(this.path, 'askpass');
    const script = `#!/bin/sh\ncase "$1" in *passphrase*) printf '%s\\n' "$SALTPAN_PASSWORD" ;; *) exit 1 ;; esac\n`;
    await writeFile(askpass, script, { mode: 0o700 });
    return {
      SALTPAN_KEY: privkey,
      SALTPAN_PASSWORD: passphrase,
      GIT_SSH_COMMAND: `SSH_ASKPASS="$SALTPAN_ASKPASS" SSH_ASKPASS_REQUIRE=force ${ssh}`,
      SALTPAN_ASKPASS: askpass,
    };
  }
}

/** A server's own words are passed on, and may repeat what it was sent. */
function withoutSecrets(text: string, env: NodeJS.ProcessEnv = {}): string {
  const secrets = [env.SALTPAN_PASSWORD, env.SALTPAN_USER].filter((secret): secret is string => Boolean(secret));
  const hidden = text.replace(/(:\/\/)[^\s/]*@/g, '$1<redacted>@');
  // A token may stand in the user's place, with no password.
  return secrets[0] ? hidden.replaceAll(secrets[0], '<redacted>') : hidden;
}
