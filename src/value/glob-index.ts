import { compileGlob } from './glob.js';

const PIECE_LENGTH = 3;
/** Reading every name for this many globs costs less than building the index. */
const FEW_GLOBS = 20;

/** Finds the names that match a glob. With many globs, it tests only names that hold the glob's rarest piece of text. */
export class GlobIndex {
  readonly #names: readonly string[];
  #byPiece: Map<string, string[]> | undefined;
  #globs = 0;

  constructor(names: Iterable<string>) {
    this.#names = [...names];
  }

  /** The names keep their order. */
  matching(glob: string): string[] {
    let candidates = this.#names;
    if (++this.#globs > FEW_GLOBS) {
      this.#byPiece ??= indexByPiece(this.#names);
      for (const piece of glob.split(/\[.*\]|[*?]/s).flatMap(piecesOf)) {
        const holders = this.#byPiece.get(piece) ?? [];
        if (holders.length < candidates.length) candidates = holders;
      }
    }
    return candidates.filter(compileGlob(glob));
  }
}

function indexByPiece(names: readonly string[]): Map<string, string[]> {
  const index = new Map<string, string[]>();
  for (const name of names) {
    for (const piece of piecesOf(name)) {
      const holders = index.get(piece) ?? [];
      if (holders.at(-1) !== name) holders.push(name);
      index.set(piece, holders);
    }
  }
  return index;
}

function piecesOf(text: string): string[] {
  return Array.from({ length: text.length - PIECE_LENGTH + 1 }, (_, at) => text.slice(at, at + PIECE_LENGTH));
}
