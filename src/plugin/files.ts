import type { Dict } from '../value/value.js';

interface ServedFile {
  readonly hash: string;
  readonly hashType: string;
  /** Permission bits on the server. */
  readonly mode: number;
}

/**
 * The tree behind `salt://`, on the master or in local roots. Paths are relative to an environment's root,
 * with no scheme. A missing file gives undefined; an unreachable master throws.
 */
export interface FileClient {
  envs(): Promise<string[]>;
  /** Sorted paths that start with `prefix`. */
  files(saltenv: string, prefix?: string): Promise<string[]>;
  dirs(saltenv: string, prefix?: string): Promise<string[]>;
  emptyDirs(saltenv: string, prefix?: string): Promise<string[]>;
  /** Each link's path mapped to its target. */
  symlinks(saltenv: string, prefix?: string): Promise<Map<string, string>>;
  stat(saltenv: string, path: string): Promise<ServedFile | undefined>;
  read(saltenv: string, path: string): Promise<Uint8Array | undefined>;
  /** The path of an up-to-date copy on this machine, for reading only. Large files are not held in memory. */
  cache(saltenv: string, path: string): Promise<string | undefined>;
  /** The options that the master imposes on state runs (`_master_opts`); empty when there is no master. */
  masterOpts(): Promise<Dict>;
  /** A client has this where asking about many files at once saves round trips. */
  readonly lookAhead?: {
    /** Looks ahead while `work` runs. Work of a named `kind` starts from what the last of that kind asked. */
    during<T>(work: () => Promise<T>, kind?: string): Promise<T>;
    /** Names the files that are about to be used, in order. */
    expect(files: readonly { readonly saltenv: string; readonly path: string }[]): void;
    /** Drops what is known ahead, because something has changed. */
    forget(): void;
  };
}

/** Does work that uses many files, with few round trips where the client can. */
export function lookingAhead<T>({ lookAhead }: FileClient, work: () => Promise<T>, kind?: string): Promise<T> {
  return lookAhead ? lookAhead.during(work, kind) : work();
}
