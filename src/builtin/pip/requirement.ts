import { satisfies, valid, validRange } from '@renovatebot/pep440';
import { CommandError } from '../../core/errors.js';
import { normalName } from './pip.js';

/** What can be told of something to install without asking pip. */
export interface Requirement {
  readonly text: string;
  /** Absent for a folder, an archive, or a requirement with a condition. */
  readonly name?: string;
  /** Such as `>=1,<2`; empty for any version. */
  readonly versions: string;
}

export function parseRequirement(text: string): Requirement {
  const wheel = /(?:^|\/)([\w.]+)-([\w.!+]+)-[^/]+\.whl$/.exec(text);
  if (wheel) return { text, name: normalName(String(wheel[1])), versions: `==${wheel[2]}` };
  const linked = /^([\w.-]+)(?:\[[^\]]*\])?\s*@\s*\w[\w+]*:/.exec(text) ?? /[#&]egg=([\w.-]+)/.exec(text);
  if (linked) return { text, name: normalName(String(linked[1])), versions: '' };
  const [, name, versions = ''] = /^([A-Za-z\d][\w.-]*)(?:\s*\[[^\]]*\])?\s*([<>=!~][^;/]*)?$/.exec(text.trim()) ?? [];
  if (name === undefined || /\.(zip|tar\.gz|tgz)$/.test(name)) return { text, versions: '' };
  if (/^=[^=]/.test(versions)) {
    throw new CommandError(`Invalid version specification in package ${text}. '=' is not supported, use '==' instead.`);
  }
  const range = versions.replace(/\s/g, '');
  if (range !== '' && !validRange(range)) throw new CommandError(`Invalid version specification in package ${text}.`);
  return { text, name: normalName(name), versions: range };
}

/** Whether these versions of packages include one that will do. */
export function isMet({ name, versions }: Requirement, packages: ReadonlyMap<string, string>): boolean {
  const version = packages.get(name ?? '');
  if (version === undefined || versions === '') return version !== undefined;
  return valid(version) !== null && satisfies(version, versions, { prereleases: true });
}
