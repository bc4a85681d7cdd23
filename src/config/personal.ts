import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

export function homeFolder(): string {
  try {
    return homedir();
  } catch {
    // A container may run under a number that has no account.
    return '/';
  }
}

/** The file in which an operator overrides the master's config for their own commands. */
export function personalConfigFile(): string | undefined {
  const { SALT_CLIENT_CONFIG, XDG_CONFIG_HOME } = process.env;
  if (SALT_CLIENT_CONFIG && existsSync(SALT_CLIENT_CONFIG)) return SALT_CLIENT_CONFIG;
  const folder = join(XDG_CONFIG_HOME || join(homeFolder(), '.config'), 'salt');
  const path = existsSync(folder) ? join(folder, 'saltrc') : join(homeFolder(), '.saltrc');
  // After a change of user, HOME may still name a folder that this one cannot enter.
  return existsSync(path) ? path : undefined;
}
