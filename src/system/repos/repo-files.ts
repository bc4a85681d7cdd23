import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { isDirectory, isFile, namesIn } from '../files/inspect.js';
import { joinLines, terminated } from '../files/lines.js';
import { readTextFile } from '../files/text-file.js';
import {
  isEnabled,
  type Removal,
  type RemovalRequest,
  type RepoChange,
  type RepoRequest,
  type RepoStore,
} from './store.js';

/** A repository has one of these. */
const ADDRESSES = ['baseurl', 'mirrorlist', 'metalink'];

/** Comments between a blank line and the next header belong to what follows. */
const SECTION = /^\[([^\]\n]+)\].*(?:\n(?!\[|(?<=\n\n)(?:#.*\n)+\[).*)*\n?/gm;
/** An option with its continuation lines. */
const OPTION = /^([\w.-]+)[ \t]*=(.*(?:\n[ \t]+\S.*)*)\n?/gm;

interface Section {
  readonly id: string;
  readonly file: string;
  readonly text: string;
  /** The file's text with this section replaced. */
  rewrite(text: string): string;
}

function sectionsIn(file: string): Section[] {
  const whole = readTextFile(file).text;
  return Array.from(whole.matchAll(SECTION), ({ 0: text, 1: id = '', index }) => ({
    id,
    file,
    text,
    rewrite: (edited) => whole.slice(0, index) + edited + whole.slice(index + text.length),
  }));
}

function allSections(basedir: readonly string[]): Section[] {
  const paths = basedir.flatMap((folder) => namesIn(folder).map((name) => join(folder, name)));
  return paths
    .filter((path) => path.endsWith('.repo') && isFile(path))
    .sort()
    .flatMap(sectionsIn);
}

function tidy(value: string): string {
  return value.trim().replace(/\s*\n\s*/g, '\n');
}

function optionsOf(section: string): Map<string, string> {
  return new Map(Array.from(section.matchAll(OPTION), ([, key = '', value = '']) => [key, tidy(value)]));
}

function commentsOf(section: string): string[] {
  return Array.from(section.matchAll(/^#[ \t]*(.*)/gm), ([, comment = '']) => comment);
}

function recordOf({ text }: Section): Dict {
  const comments = commentsOf(text);
  return new Dict(optionsOf(text)).update(comments.length > 0 ? [['comments', comments]] : []);
}

/** Puts lines before the blank ones that end the section. */
function appended(section: string, lines: string): string {
  const body = section.trimEnd();
  return `${body}\n${lines}${section.slice(body.length + 1)}`;
}

/** An empty value removes the option. Further lines are indented, so that they cannot start an option of their own. */
function withOption(section: string, key: string, value: string): string {
  const line = value === '' ? '' : `${key}=${value.replaceAll('\n', '\n ')}\n`;
  if (!optionsOf(section).has(key)) return appended(section, line);
  return section.replace(OPTION, (whole, found: string) => (found === key ? line : whole));
}

/** An option's value as text, with a line for each item of a list. */
export function written(value: Value): string {
  if (typeof value === 'boolean') return value ? '1' : '0';
  return value === null ? '' : tidy((sequenceOf(value) ?? [value]).map(str).join('\n').replaceAll('\r', '\n'));
}

function sameSetting(a: string, b: string): boolean {
  const spelling = (text: string): string =>
    text
      .replace(/^(true|yes|on)$/i, '1')
      .replace(/^(false|no|off)$/i, '0')
      .replace(/^(file|dir):\/+/, '$1:/');
  return spelling(a) === spelling(b);
}

/** An address may hold a password. */
function shown(value: string | undefined): string | undefined {
  return value?.replace(/(:\/\/)[^\s/]*:[^\s/]*@/g, '$1<redacted>@');
}

function wantedOptions(request: RepoRequest): Map<string, string> {
  const wanted = new Map(request.humanname === null ? [] : [['name', request.humanname]]);
  for (const [key, value] of request.kwargs) {
    if (!/^[\w.-]+$/.test(str(key))) throw new ArgumentError(`'${str(key)}' is not the name of an option`);
    wanted.set(str(key), written(value));
  }
  const enabled = isEnabled(request);
  if (enabled !== null) wanted.set('enabled', written(enabled));
  const addresses = ADDRESSES.filter((key) => wanted.get(key));
  if (addresses.length > 1) throw new ArgumentError(`One and only one of ${ADDRESSES.join(', ')} can be used`);
  for (const key of ADDRESSES) if (addresses.length > 0 && !addresses.includes(key)) wanted.set(key, '');
  return wanted;
}

function newFile(id: string, basedir: readonly string[]): string {
  const folder = basedir.find(isDirectory);
  if (folder === undefined)
    throw new CommandError(`The repo needs to be created, but ${basedir.join(', ')} does not exist`);
  return join(folder, `${id}.repo`);
}

/** Where one package manager keeps its `.repo` files, and what it accepts as an ID. */
interface RepoFiles {
  readonly program: string;
  readonly folder: string;
  readonly validId: RegExp;
  readonly idRule: string;
}

export function repoFileStore({ program, folder, validId, idRule }: RepoFiles): RepoStore {
  const foldersOf = ({ basedir }: RemovalRequest): string[] => (basedir.length > 0 ? basedir : [folder]);
  const sectionNamed = (id: string, request: RemovalRequest): Section | undefined => {
    if (!validId.test(id)) throw new ArgumentError(`A repository's ID ${idRule}`);
    return allSections(foldersOf(request)).find((section) => section.id === id);
  };
  return {
    list: (request) =>
      new Dict(
        allSections(foldersOf(request)).map((section) => [section.id, recordOf(section).set('file', section.file)]),
      ),
    find(_ctx, id, request): Dict | undefined {
      const section = sectionNamed(id, request);
      return section && recordOf(section);
    },
    planChange(_ctx, id, request): RepoChange | undefined {
      if (request.key_url ?? request.key_text ?? request.keyid[0] ?? request.ppa) {
        request.warn(`The key and ppa arguments have no effect with ${program}, which reads 'gpgkey'.`);
      }
      if (request.consolidate) request.warn(`The argument 'consolidate' has no effect with ${program}.`);
      const section = sectionNamed(id, request);
      const have = optionsOf(section?.text ?? '');
      const wanted = new Map([...(section ? [] : [['name', id] as const]), ...wantedOptions(request)]);
      const implied = (key: string): string => (section && key === 'enabled' ? '1' : '');
      const due = [...wanted].filter(([key, value]) => !sameSetting(value, have.get(key) ?? implied(key)));
      const differences = new Dict(
        due.map(([key, value]) => [key, dict({ new: shown(value) || null, old: shown(have.get(key)) ?? null })]),
      );
      let text = due.reduce((edited, [key, value]) => withOption(edited, key, value), section?.text ?? `[${id}]\n`);
      const comments = request.comments?.map((comment) => comment.replace(/^#?\s*/, ''));
      if (comments && comments.join('\n') !== commentsOf(text).join('\n')) {
        differences.set('comments', dict({ new: comments, old: commentsOf(text) }));
        text = appended(text.replace(/^#.*\n?/gm, ''), joinLines(comments.map((comment) => `# ${comment}`)));
      }
      if (differences.size === 0) return undefined;
      if (!ADDRESSES.some((key) => optionsOf(text).get(key))) {
        throw new ArgumentError(`The repo needs one of ${ADDRESSES.join(', ')}`);
      }
      return {
        differences: section && differences,
        write(): Promise<void> {
          const file = readTextFile(section?.file ?? newFile(id, foldersOf(request)));
          return file.save(section?.rewrite(text) ?? terminated(file.text) + text, file.exists ? {} : { mode: 0o644 });
        },
      };
    },
    planRemoval(_ctx, id, request): Removal | undefined {
      const section = sectionNamed(id, request);
      if (!section) return undefined;
      return async () => {
        if (sectionsIn(section.file).length === 1) {
          await rm(section.file);
          return `File ${section.file} containing repo ${id} has been removed`;
        }
        await readTextFile(section.file).save(section.rewrite(''));
        return `Repo ${id} has been removed from ${section.file}`;
      };
    },
  };
}
