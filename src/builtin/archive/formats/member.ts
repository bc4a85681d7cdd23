/** One entry of an archive, as the archive describes it. None of it can be trusted. */
export interface Member {
  /** A folder's name ends in a slash. */
  readonly name: string;
  readonly kind: 'file' | 'folder' | 'symlink' | 'hardlink';
  /** What a link leads to. For a hard link that is another member's name. */
  readonly target: string;
  readonly mode?: number;
  readonly mtime?: Date;
  readonly owner?: { readonly uid?: number; readonly gid?: number; readonly user?: string; readonly group?: string };
}

/** A sink receives a file's content. `end` is called only if all of it arrived. */
export interface Sink {
  write(chunk: Buffer): void;
  end(): void;
}

/** A visitor is called for each member, and returns a sink if it wants the content. */
export type Visitor = (member: Member) => Sink | undefined;

export const ARCHIVE_FORMATS = ['tar', 'zip'] as const;
export type ArchiveFormat = (typeof ARCHIVE_FORMATS)[number];

export interface Archive {
  readonly path: string;
  readonly format: ArchiveFormat;
  /** The name that errors give it. */
  readonly shown: string;
  readonly password?: string | null;
}

export function guessFormat(name: string): ArchiveFormat | undefined {
  const path = name.replace(/[?#].*/s, '').toLowerCase();
  if (/\.(tar(\.(gz|bz2|xz|lzma|zst))?|tgz|tbz2?|txz|tlz|tzst)$/.test(path)) return 'tar';
  return path.endsWith('.zip') ? 'zip' : undefined;
}
