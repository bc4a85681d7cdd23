import { basename, dirname, join, resolve } from 'node:path';
import { identify } from '../../config/identity.js';
import { reviewConfig } from '../../config/load.js';
import type { Role } from '../../config/options/option.js';
import type { Opts } from '../../config/opts.js';
import { SaltError } from '../../core/errors.js';
import { which } from '../../system/which.js';
import { applyPlugins } from '../../tree/config-plugins.js';
import { dict } from '../../value/value.js';
import { originalOf } from './commands.js';
import { PYTHON_FILE, saltsPython } from './python.js';
import { StartLine } from './start-line.js';
import { showUnit, type Unit } from './systemd.js';

export const DAEMONS = { master: ['salt-master', 'salt-api'], minion: ['salt-minion'] } as const;

interface Daemon {
  readonly unit: Unit;
  readonly start: StartLine;
}

/** One role as Salt's units run it. A switch changes none of this, so it reads the same before and after. */
export interface Installation {
  readonly role: Role;
  readonly main: Daemon;
  /** The main daemon comes first. */
  readonly daemons: readonly Daemon[];
  /** An option that is at fault has its default here, so that a broken config does not bar the way back. */
  readonly opts: Opts;
  /** The path of Salt's daemon while Salt is in place. */
  readonly program: string;
  readonly salt: string;
  /** This is set if the config must name Salt's Python for the fallback to find it. */
  readonly python: string | undefined;
}

export async function findInstallation(role: Role, givenFolder: string | undefined): Promise<Installation> {
  const units = await Promise.all(DAEMONS[role].map(showUnit));
  const daemons = units
    .filter(({ loadState }) => loadState === 'loaded')
    .map((unit) => ({ unit, start: new StartLine(unit) }));
  const [main] = daemons;
  if (!main || main.unit !== units[0])
    throw new SaltError(`There is no salt-${role}.service to switch: systemd says '${units[0]?.loadState}'.`);
  const { unit, start } = main;
  const named = unit.environment[`SALT_${role.toUpperCase()}_CONFIG`];
  const folder = start.configFolder ?? unit.environment.SALT_CONFIG_DIR ?? (named ? dirname(named) : '/etc/salt');
  if (givenFolder !== undefined && resolve(givenFolder) !== resolve('/', folder))
    throw new SaltError(`salt-${role}.service reads ${folder}, and not ${givenFolder}. Leave out -c.`);
  const { opts, placeOf } = await reviewConfig(role, resolve('/', folder), undefined, applyPlugins);
  const program = which(start.program, unit.environment.PATH ?? '') ?? start.program;
  const isPythonSet = basename((await placeOf('python_executable'))?.file ?? PYTHON_FILE) !== PYTHON_FILE;
  return {
    role,
    main,
    daemons,
    opts: opts.with(dict({ id: await identify(opts, () => {}) })),
    program,
    salt: join(dirname(program), 'salt'),
    python: isPythonSet ? undefined : saltsPython(originalOf(program), start.python),
  };
}
