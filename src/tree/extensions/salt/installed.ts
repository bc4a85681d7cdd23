import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { writeAtomic } from '../../../core/atomic-write.js';
import { packagePath } from '../../../core/bundle.js';
import { messageOf } from '../../../core/errors.js';
import { runProgram, StartFailure } from '../../../core/process.js';
import type { Context } from '../../../plugin/context.js';
import { type ModuleKind, modulesIn, possibleNames } from '../contract/files.js';

/** The interpreter of Salt's own packages. */
export const PACKAGED_PYTHON = '/opt/saltstack/salt/bin/python3';
const INDEX_VERSION = 1;
const LOOKING_SECONDS = 120;
const COMPUTES_NAMES = /import +\*|globals\(\)(?:\[|\.update)|setattr\(\s*sys\.modules/;

export type SaltHost = Pick<Context, 'opts' | 'log'> &
  Partial<Pick<Context, 'signal'>> & { readonly writesNothing?: boolean };

interface SaltIndex {
  readonly version: string;
  /** For each kind, the pairs of a module's name and a file that might provide it, with extensions first. */
  readonly modules: Readonly<Partial<Record<ModuleKind, readonly (readonly [string, string])[]>>>;
}

/** What is kept of one interpreter, so that a name that Salt lacks too costs no Python. */
interface Kept {
  readonly version: number;
  /** The times of the paths that change when a package is installed. */
  readonly stamps: readonly (readonly [string, number])[];
  readonly salt: SaltIndex | null;
}

/** A Salt on this machine, with its extensions. Nothing here runs any of their modules. */
export class InstalledSalt {
  constructor(
    readonly python: string,
    private readonly index: SaltIndex,
  ) {}

  get label(): string {
    return `Salt ${this.index.version}`;
  }

  /** Some of these turn out not to suit the machine. */
  modules(kind: ModuleKind): string[] {
    return [...new Set(this.index.modules[kind]?.map(([name]) => name))];
  }

  filesOf(kind: ModuleKind, module: string): string[] {
    return this.index.modules[kind]?.flatMap(([name, path]) => (name === module ? [path] : [])) ?? [];
  }

  /** Whether the text of a module's files leaves room for this dotted name. */
  mayHave(kind: ModuleKind, name: string): boolean {
    const [module = '', member = ''] = name.split('.');
    if (!/^\w+$/.test(member)) return false;
    const word = new RegExp(`\\b${member}\\b`);
    return this.filesOf(kind, module).some((path) => {
      const source = existsSync(path) ? readFileSync(path, 'latin1') : '';
      return word.test(source) || COMPUTES_NAMES.test(source);
    });
  }
}

/** The Salt that `python_executable` can import, or else the packaged one. There is none if `salt_fallback` is off. */
export async function installedSalt(host: SaltHost): Promise<InstalledSalt | undefined> {
  if (!host.opts.get('salt_fallback')) return undefined;
  const configured = host.opts.get('python_executable');
  for (const python of new Set([configured, ...(existsSync(PACKAGED_PYTHON) ? [PACKAGED_PYTHON] : [])])) {
    const index = await indexOf(python, host);
    if (index) return new InstalledSalt(python, index);
  }
  return undefined;
}

/** Whether there may be a Salt that `python_executable` cannot import. */
export function hasPackagedSalt({ opts }: SaltHost): boolean {
  return opts.get('salt_fallback') && opts.get('python_executable') !== PACKAGED_PYTHON && existsSync(PACKAGED_PYTHON);
}

async function indexOf(python: string, host: SaltHost): Promise<SaltIndex | null> {
  const { PATH, PYTHONPATH, PYTHONHOME } = process.env;
  const identity = JSON.stringify([python, python.includes('/') || PATH, PYTHONPATH, PYTHONHOME]);
  const digest = createHash('sha256').update(identity).digest('hex').slice(0, 16);
  const file = join(host.opts.get('cachedir'), `installed-salt-${digest}.json`);
  const kept = await readFile(file, 'utf8')
    .then((text): Kept => JSON.parse(text))
    .catch(() => undefined);
  if (kept?.version === INDEX_VERSION && kept.stamps.every(([path, time]) => stampOf(path) === time)) return kept.salt;
  const fresh = await lookAt(python, host);
  if (!fresh || host.writesNothing) return fresh?.salt ?? null;
  await writeAtomic(file, JSON.stringify(fresh), { mode: 0o644 }).catch((error: unknown) =>
    host.log.debug(`The list of Salt's modules was not kept: ${messageOf(error)}`),
  );
  return fresh.salt;
}

function stampOf(path: string): number {
  return existsSync(path) ? statSync(path).ctimeMs : 0;
}

async function lookAt(python: string, { log, signal }: SaltHost): Promise<Kept | undefined> {
  const argv = [python, '-B', packagePath('python/find_salt.py')];
  const ran = await runProgram(argv, { signal, timeoutMs: LOOKING_SECONDS * 1000 }).catch((error: unknown) => {
    if (error instanceof StartFailure) return undefined;
    throw error;
  });
  if (!ran) return undefined;
  const lastLine = (output: Buffer): string => output.toString().trimEnd().split('\n').at(-1) ?? '';
  if (ran.retcode !== 0 || !lastLine(ran.stdout).startsWith('{')) {
    const cause = ran.timedOut ? `It took over ${LOOKING_SECONDS} seconds.` : lastLine(ran.stderr);
    log.warn(`${python} could not say whether it has Salt, so no module is taken from it. ${cause}`);
    return undefined;
  }
  const found: { salt: { version: string; folders: Record<ModuleKind, string[]> } | null; watched: string[] } =
    JSON.parse(lastLine(ran.stdout));
  const folders = Object.entries(found.salt?.folders ?? {}) as [ModuleKind, string[]][];
  const watched = new Set([...found.watched, ...folders.flatMap(([, paths]) => paths)]);
  const modules = folders.map(([kind, paths]) => [
    kind,
    modulesIn(paths, kind, log).flatMap((file) => possibleNames(file).map((name) => [name, file.path])),
  ]);
  return {
    version: INDEX_VERSION,
    stamps: Array.from(watched, (path) => [path, stampOf(path)]),
    salt: found.salt && { version: found.salt.version, modules: Object.fromEntries(modules) },
  };
}

/** The sentence that tells how to get a module that neither the tree nor Saltpan has. */
export function adviceFor(salt: InstalledSalt | undefined, { opts }: SaltHost): string {
  if (!opts.get('salt_fallback')) return "It is not built in, and 'salt_fallback' is off, so Salt is not asked for it.";
  if (salt) {
    const remedy = 'Install the extension that has it, with `salt-pip install saltext.NAME`';
    return `Neither Saltpan nor the installed ${salt.label} has it. ${remedy}.`;
  }
  const remedy = "Install Salt's packages beside Saltpan, or set 'python_executable' to a Python that has Salt";
  return `It is not built in, and there is no Salt here to take it from. ${remedy}.`;
}
