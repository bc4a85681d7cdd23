import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { configBehind } from './python-client.js';

export function homeFolder(): string {
  try {
    return homedir();
  } catch {
    // A container may run under a number that has no account.
    return '/';
  }
}

/** Where one of an operator's own files is: in Salt's folder of their config if that exists, or else in their home. */
export function personalPath(nameInFolder: string, nameAtHome: string = nameInFolder): string {
  const folder = join(process.env.XDG_CONFIG_HOME || join(homeFolder(), '.config'), 'salt');
  return existsSync(folder) ? join(folder, nameInFolder) : join(homeFolder(), nameAtHome);
}

/** The file in which an operator overrides the master's config for their own commands. */
export function personalConfigFile(): string | undefined {
  const { SALT_CLIENT_CONFIG } = process.env;
  if (SALT_CLIENT_CONFIG && existsSync(SALT_CLIENT_CONFIG) && !configBehind(SALT_CLIENT_CONFIG))
    return SALT_CLIENT_CONFIG;
  const path = personalPath('saltrc', '.saltrc');
  // After a change of user, HOME may still name a folder that this one cannot enter.
  return existsSync(path) ? path : undefined;
}
