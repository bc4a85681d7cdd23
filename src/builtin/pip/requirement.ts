import { satisfies, valid, validRange } from '@renovatebot/pep440';
import { CommandError } from '../../core/errors.js';
import { normalizedName } from './pip.js';

/** A requirement holds what can be read from its text without asking pip. */
export interface Requirement {
  readonly text: string;
  /** A folder, an archive, or a requirement with a condition has no name. */
  readonly name?: string;
  /** The range is text such as `>=1,<2`, and is empty for any version. */
  readonly versions: string;
}

export function parseRequirement(text: string): Requirement {
  const wheel = /(?:^|\/)([\w.]+)-([\w.!+]+)-[^/]+\.whl$/.exec(text);
  if (wheel) return { text, name: normalizedName(String(wheel[1])), versions: `==${wheel[2]}` };
  const linked = /^([\w.-]+)(?:\[[^\]]*\])?\s*@\s*\w[\w+]*:/.exec(text) ?? /[#&]egg=([\w.-]+)/.exec(text);
  if (linked) return { text, name: normalizedName(String(linked[1])), versions: '' };
  const [, name, versions = ''] = /^([A-Za-z\d][\w.-]*)(?:\s*\[[^\]]*\])?\s*([<>=!~][^;/]*)?$/.exec(text.trim()) ?? [];
  if (name === undefined || /\.(zip|tar\.gz|tgz)$/.test(name)) return { text, versions: '' };
  if (/^=[^=]/.test(versions)) {
    throw new CommandError(`Invalid version specification in package ${text}. '=' is not supported, use '==' instead.`);
  }
  const range = versions.replace(/\s/g, '');
  if (range !== '' && !validRange(range)) throw new CommandError(`Invalid version specification in package ${text}.`);
  return { text, name: normalizedName(name), versions: range };
}

/** `packages` maps each normalised name to its version. */
export function isMet({ name, versions }: Requirement, packages: ReadonlyMap<string, string>): boolean {
  const version = packages.get(name ?? '');
  if (version === undefined || versions === '') return version !== undefined;
  return valid(version) !== null && satisfies(version, versions, { prereleases: true });
}
