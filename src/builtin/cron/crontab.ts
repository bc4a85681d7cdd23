import { randomInt } from 'node:crypto';
import { bareLines, joinLines } from '../../system/files/lines.js';

const MARKER = '# Lines below here are managed by Salt, do not edit';
const IDENTIFIER = 'SALT_CRON_IDENTIFIER';
const DISABLED = '#DISABLED#';

export const TIME_FIELDS = ['minute', 'hour', 'daymonth', 'month', 'dayweek'] as const;

/** `random` chooses from these ranges, one for each field. Every month has these days. */
const RANDOM_RANGES = ['0:59', '0:23', '1:28', '1:12', '0:6'];

export interface CronJob {
  /** A schedule is the five time fields, or one word such as `@daily`. */
  readonly schedule: readonly string[];
  readonly cmd: string;
  readonly identifier: string | null;
  readonly comment: string | null;
  readonly commented: boolean;
}

export interface Variable {
  readonly name: string;
  readonly value: string;
}

/** An entry is some lines below the marker, with the job or variable that they define, if any. */
interface Entry {
  readonly lines: readonly string[];
  readonly job?: CronJob;
  readonly variable?: Variable;
}

export type Edit = 'new' | 'updated' | 'present' | 'removed' | 'absent';

export function isSpecial(job: CronJob): boolean {
  return job.schedule.length === 1;
}

function parseJob(line: string, comments: readonly string[]): CronJob | undefined {
  const commented = line.startsWith(DISABLED);
  const [, when, cmd] =
    /^\s*(@\S+|[\d*~-]\S*(?:\s+\S+){4})\s+(\S.*)$/s.exec(line.slice(commented ? DISABLED.length : 0)) ?? [];
  if (when === undefined || cmd === undefined) return undefined;
  const notes = comments.filter((text) => text !== '').map((text) => text.replace(/^[# ]+/, ''));
  const last = notes.findLastIndex((note) => note.includes(IDENTIFIER));
  const [before = '', ...after] = notes[last]?.split(IDENTIFIER) ?? [];
  const identifier = after.join(IDENTIFIER).slice(1);
  return {
    schedule: when.split(/\s+/),
    cmd,
    identifier: identifier === '' || identifier === 'NO ID SET' ? null : identifier,
    comment: notes.length > 0 ? notes.map((note, at) => (at === last ? before.trimEnd() : note)).join('\n') : null,
    commented,
  };
}

function parseEntries(lines: readonly string[]): Entry[] {
  const entries: Entry[] = [];
  let comments: string[] = [];
  for (const line of lines) {
    const job = line.startsWith('#') && !line.startsWith(DISABLED) ? undefined : parseJob(line, comments);
    if (!job && (line.startsWith('#') || (line === '' && comments.length > 0))) {
      comments.push(line);
      continue;
    }
    const [, name, value = ''] = /^([^\s=]+)\s*=\s*(.*)$/s.exec(line) ?? [];
    if (job) entries.push({ lines: [...comments, line], job });
    else entries.push({ lines: comments }, { lines: [line], variable: name ? { name, value } : undefined });
    comments = [];
  }
  return [...entries, { lines: comments }];
}

function jobLines({ schedule, cmd, identifier, comment, commented }: CronJob): string[] {
  const note = [comment?.trimEnd(), identifier && `${IDENTIFIER}:${identifier}`].filter(Boolean).join(' ');
  const notes = note === '' ? [] : note.split(/\r\n?|\n/).map((line) => `# ${line}`);
  return [...notes, `${commented ? DISABLED : ''}${schedule.join(' ')} ${cmd}`];
}

/** `random` and `low:high` choose a number once, and keep the number that the crontab already has. */
function chooseField(wanted: string, at: number, present: string | undefined): string {
  if (wanted === 'random' && present !== undefined && present !== '*') return present;
  const range = /^(\d{1,2}):(\d{1,2})$/.exec(wanted === 'random' ? String(RANDOM_RANGES[at]) : wanted);
  if (!range) return wanted;
  const [low = 0, high = 0] = range
    .slice(1)
    .map(Number)
    .sort((a, b) => a - b);
  return String(Number(present) >= low && Number(present) <= high ? present : randomInt(low, high + 1));
}

/** Variables come first, then timed jobs, then special ones, as Salt orders them. */
function rank({ job, variable }: Entry): number {
  if (job) return isSpecial(job) ? 3 : 2;
  return variable ? 1 : 0;
}

/** In a user's crontab, only what is below Salt's marker is read or changed, and untouched lines stay as they are. */
export class Crontab {
  readonly unmanaged: readonly string[];
  #entries: Entry[];

  constructor(text: string) {
    const lines = bareLines(text);
    const marker = lines.indexOf(MARKER);
    this.unmanaged = marker < 0 ? lines : lines.slice(0, marker);
    this.#entries = parseEntries(lines.slice(this.unmanaged.length).filter((line) => line !== MARKER));
  }

  get text(): string {
    return joinLines([...this.unmanaged, MARKER, ...this.#entries.flatMap((entry) => entry.lines)]);
  }

  get jobs(): CronJob[] {
    return this.#entries.flatMap((entry) => entry.job ?? []);
  }

  get variables(): Variable[] {
    return this.#entries.flatMap((entry) => entry.variable ?? []);
  }

  /** A job without a comment keeps the one it has. */
  setJob(wanted: CronJob): Edit {
    const [old] = this.#matching(wanted.cmd, wanted.identifier);
    const times = old?.job && !isSpecial(old.job) ? old.job.schedule : [];
    const schedule = wanted.schedule.map((field, at) => chooseField(field, at, times[at]));
    const lines = jobLines({ ...wanted, schedule, comment: wanted.comment ?? old?.job?.comment ?? null });
    const [entry = { lines }] = parseEntries(lines);
    const same = old?.job && entry.job && jobLines(old.job).join('\n') === jobLines(entry.job).join('\n');
    return same ? 'present' : this.#put(entry, old);
  }

  removeJob(cmd: string, identifier: string | null, only: (job: CronJob) => boolean): Edit {
    return this.#remove(this.#matching(cmd, identifier).filter(({ job }) => job && only(job)));
  }

  setVariable(name: string, given: string | null): Edit {
    const value = given?.trimStart() || '""';
    const old = this.#entries.findLast((entry) => entry.variable?.name === name);
    if (old?.variable?.value === value) return 'present';
    return this.#put({ lines: [`${name}=${value}`], variable: { name, value } }, old);
  }

  removeVariable(name: string): Edit {
    return this.#remove(this.#entries.filter((entry) => entry.variable?.name === name));
  }

  /** A job is known by its identifier, and by its command only if it has none. */
  #matching(cmd: string, identifier: string | null): Entry[] {
    const named = this.#entries.filter(({ job }) => identifier && job?.identifier === identifier);
    return [...named, ...this.#entries.filter(({ job }) => job?.identifier === null && job.cmd === cmd)];
  }

  #put(entry: Entry, old: Entry | undefined): Edit {
    if (old) this.#remove([old]);
    const previous = this.#entries.findLastIndex((other) => rank(other) > 0 && rank(other) <= rank(entry));
    this.#entries.splice(previous + 1, 0, entry);
    return old ? 'updated' : 'new';
  }

  #remove(entries: readonly Entry[]): Edit {
    this.#entries = this.#entries.filter((entry) => !entries.includes(entry));
    return entries.length > 0 ? 'removed' : 'absent';
  }
}
