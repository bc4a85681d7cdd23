import type { SourcePlace } from '../core/source-error.js';
import type { Dict, Value } from '../value/value.js';
import type { Located } from './render.js';

/** `pillar_roots`, one entry of `ext_pillar`, or the like. */
export interface PillarSource {
  readonly name: string;
  /** For a source of SLS files, where one of them really is. */
  readonly find?: (saltenv: string, path: string) => Promise<{ file: string; within?: string } | undefined>;
}

/** One render of a pillar SLS file. */
export interface PillarFile {
  readonly saltenv: string;
  readonly path: string;
  readonly locate: (keys: readonly Value[]) => Located | undefined;
  /** The line of the top file or of the `include` that named it. */
  readonly wantedAt: () => SourcePlace | undefined;
}

/** Is told how a pillar is put together. Only `pillar.explain` has one. */
export interface PillarObserver {
  /** What follows comes from this source. */
  enter(source: PillarSource): void;
  rendered(layer: Dict, file: PillarFile): void;
  /** `outer` is a new mapping that holds what `inner` does, under these keys. */
  nested(outer: Dict, keys: readonly string[], inner: Dict): void;
  /** `layer` has just been merged into `target`. */
  merged(target: Dict, layer: Dict, joinsLists: boolean): void;
}
