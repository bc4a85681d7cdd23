import { CommandError } from '../../core/errors.js';
import { Param, p } from '../../plugin/params.js';
import { safe, textWithout } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { withoutTrailingSlashes } from '../../system/files/paths.js';
import { readTextFile, type TextFile } from '../../system/files/text-file.js';

const FIELDS = ['device', 'name', 'fstype', 'opts', 'dump', 'pass_num'] as const;
type Field = (typeof FIELDS)[number];

export interface FstabEntry {
  readonly device: string;
  readonly name: string;
  readonly fstype: string;
  readonly opts: readonly string[];
  readonly dump: number;
  readonly pass_num: number;
}

export type FstabEdit = 'new' | 'change' | 'present';

/** One device of these kinds can be mounted in several places, so their entries are matched by mount point. */
const MATCHED_BY_NAME =
  'none tmpfs sysfs proc fusectl debugfs securityfs devtmpfs cgroup nfs nfs4 glusterfs btrfs ceph';

/** fstab and the kernel write a space as `\040`, and Salt accepts `\ ` too. */
export function unescaped(field: string): string {
  return field.replace(/\\([0-3][0-7]{2}| )/g, (_, code) =>
    code === ' ' ? code : String.fromCharCode(Number.parseInt(code, 8)),
  );
}

function escaped(field: string): string {
  return field.replace(/[ \t\n\r\\]|^#/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, '0')}`);
}

function operand(doc: string, tidy: (text: string) => string): Param<string> {
  const text = safe.operand(doc);
  return new Param(doc, text.type, (value) => text.coerce(tidy(unescaped(text.coerce(value)))));
}

export const mountParams = {
  name: operand('The mount point', (path) => withoutTrailingSlashes(path) || '/'),
  device: operand('What is mounted: a path, `UUID=…`, `LABEL=…` or a remote name', (device) => device),
  fstype: textWithout('The type of the file system', /^-|[\s\0]/, 'be one word'),
  mkmnt: p.bool('Make the mount point').default(false),
  opts: safe.list(safe.line('The mount options'), ',').default('defaults'),
  dump: p.int("The entry's dump field").default(0),
  pass_num: p.int('When fsck checks it').default(0),
  config: fileParam.path('The fstab').default('/etc/fstab'),
  match_on: safe.list(p.oneOf('The fields by which an entry is recognised', ['auto', ...FIELDS])).default('auto'),
  not_change: p.bool('Leave an existing entry as it is').default(false),
  user: p.str('Who runs `mount`').optional(),
};

function numberIn(field = ''): number {
  return /^[-+]?\d{1,15}$/.test(field) ? Number(field) : 0;
}

function parseEntry(line: string): FstabEntry | undefined {
  const [device = '', name = '', fstype, opts = 'defaults', dump, pass] = line.trim().split(/\s+/).map(unescaped);
  if (fstype === undefined || line.trimStart().startsWith('#')) return undefined;
  return {
    device,
    name: withoutTrailingSlashes(name) || '/',
    fstype,
    opts: opts.split(','),
    dump: numberIn(dump),
    pass_num: numberIn(pass),
  };
}

function lineOf({ device, name, fstype, opts, dump, pass_num }: FstabEntry): string {
  return `${escaped(device)}\t\t${escaped(name)}\t${fstype}\t${escaped(unescaped(opts.join(','))) || 'defaults'}\t${dump} ${pass_num}`;
}

function agree(a: FstabEntry, b: FstabEntry, fields: readonly Field[]): boolean {
  const text = (entry: FstabEntry, field: Field): string =>
    String(field === 'opts' ? entry.opts.toSorted() : entry[field]);
  return fields.every((field) => text(a, field) === text(b, field));
}

/** The fstab is edited in memory until `save`. Only the entries that change are rewritten. */
export class Fstab {
  readonly #file: TextFile;
  #lines: string[];

  constructor(path: string) {
    this.#file = readTextFile(path);
    this.#lines = storedLines(this.#file.text);
  }

  get entries(): FstabEntry[] {
    return this.#lines.flatMap((line) => parseEntry(line) ?? []);
  }

  set(wanted: FstabEntry, matchOn: readonly string[], keepExisting = false): FstabEdit {
    const line = lineOf(wanted);
    const entry = wanted.fstype === '' ? undefined : parseEntry(line);
    if (!entry) throw new CommandError('An fstab entry needs the type of its file system');
    const byName = MATCHED_BY_NAME.split(' ').includes(entry.fstype);
    const key = FIELDS.filter((field) => matchOn.includes(field));
    if (key.length === 0) key.push(byName ? 'name' : 'device');
    const matching = this.#lines.flatMap((text, at) => {
      const old = parseEntry(text);
      return old && agree(old, entry, key) ? [{ at, isRight: keepExisting || agree(old, entry, FIELDS) }] : [];
    });
    for (const { at, isRight } of matching) if (!isRight) this.#lines[at] = line;
    if (matching.length > 0) return matching.every(({ isRight }) => isRight) ? 'present' : 'change';
    this.#lines.push(line);
    return 'new';
  }

  /** The result says whether there was such an entry. */
  remove(name: string, device: string | null): boolean {
    const count = this.#lines.length;
    this.#lines = this.#lines.filter((line) => {
      const entry = parseEntry(line);
      return entry?.name !== name || (device !== null && entry.device !== device);
    });
    return this.#lines.length < count;
  }

  async save(): Promise<void> {
    await this.#file.save(joinLines(this.#lines));
  }
}
