import { closeSync, constants, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { CommandError, ConfigError } from '../../../core/errors.js';
import { compileRegex } from '../../../value/regex.js';
import { repr, str } from '../../../value/repr.js';
import { type Dict, dict, truthy } from '../../../value/value.js';
import { type Beacon, type BeaconEvent, type BeaconHost, knownSettings, requiredMapping } from './beacon.js';

/** If a file grows by more than this between two polls, only the newest part is read. */
const MOST_NEW_MIB = 8;
const LONGEST_LINE = 8192;
const NEWLINE = 0x0a;

/** This beacon reports each new line of a file that starts with a match of a tag's pattern. */
export function openLog(given: Dict, host: BeaconHost): Beacon {
  const settings = knownSettings(given, ['file', 'tags'], host);
  const path = settings.get('file');
  if (typeof path !== 'string') throw new ConfigError("It needs a path under 'file'.");
  const tags = Array.from(requiredMapping(settings, 'tags'), ([tag, own]) => {
    const pattern = knownSettings(own, ['regex'], host).get('regex') ?? null;
    if (!truthy(pattern)) throw new ConfigError(`The tag ${repr(tag)} needs a 'regex'.`);
    return { tag: str(tag), regex: compileRegex(str(pattern)) };
  });
  const file = new FollowedFile(path, host);
  return {
    poll: (): BeaconEvent[] => {
      const lines = file.newLines();
      const matches = tags.map(({ regex }) => regex.mapLines(lines, (line) => Boolean(regex.match(line))));
      return lines.flatMap((raw, at) =>
        tags.flatMap(({ tag }, which) =>
          matches[which]?.[at] ? { tag, data: dict({ match: 'yes', raw, error: '' }) } : [],
        ),
      );
    },
    discard: () => file.close(),
    close: () => file.close(),
  };
}

/** Follows a file by its name. It stays open, so that the last lines before a rotation are still read. */
class FollowedFile {
  #descriptor: number | undefined;
  #offset = 0;
  /** What the file holds at the first look is old. A file that appears later is new from its start. */
  #looked = false;

  constructor(
    private readonly path: string,
    private readonly host: BeaconHost,
  ) {}

  newLines(): string[] {
    const startsAtEnd = !this.#looked;
    this.#looked = true;
    if (this.#descriptor === undefined) return this.#read(this.#open(startsAtEnd));
    const [named, held] = [statSync(this.path, { throwIfNoEntry: false }), fstatSync(this.#descriptor)];
    const lines = this.#read(this.#descriptor);
    if (!named?.isFile() || (named.ino === held.ino && named.dev === held.dev)) return lines;
    closeSync(this.#descriptor);
    this.#descriptor = undefined;
    return [...lines, ...this.#read(this.#open(false))];
  }

  /** The next look starts at the end again. */
  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    [this.#descriptor, this.#looked] = [undefined, false];
  }

  #open(atEnd: boolean): number {
    if (!statSync(this.path).isFile()) throw new CommandError(`${this.path} is not a regular file.`);
    this.#descriptor = openSync(this.path, constants.O_RDONLY | constants.O_NONBLOCK);
    this.#offset = atEnd ? fstatSync(this.#descriptor).size : 0;
    return this.#descriptor;
  }

  /** A line that has no end yet is left for the next look. */
  #read(descriptor: number): string[] {
    const { size } = fstatSync(descriptor);
    if (size < this.#offset) this.#offset = 0;
    const start = Math.max(this.#offset, size - MOST_NEW_MIB * 2 ** 20);
    const skips = start > this.#offset;
    if (skips)
      this.host.warn(`${this.path} grew by over ${MOST_NEW_MIB} MiB since the last look, so lines were skipped.`);
    const buffer = Buffer.allocUnsafe(size - start);
    const bytes = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, start));
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    this.#offset = start + end;
    const lines = bytes.toString('utf8', 0, end).split(/\r?\n/);
    return lines.slice(Number(skips), -1).map((line) => line.slice(0, LONGEST_LINE));
  }
}
