/** How grains and pillar get from the daemon to a job process, which keeps them for its later jobs. */

import { pack, unpack } from '../../protocol/codec.js';
import { LazyDict } from '../../value/lazy-dict.js';
import { Dict, type Value } from '../../value/value.js';

/** Jobs share these, so the daemon replaces them and never changes them in place. */
export interface JobData {
  readonly grains: Dict;
  readonly pillar: Dict;
}

/** A part is left out if it is the same as for the process's last job from that master. */
export type PackedJobData = { readonly [Part in keyof JobData]?: Uint8Array | undefined };

/** The daemon's end. It packs a pillar once, and sends it once to each process. */
export class JobDataWriter {
  readonly #packed = new WeakMap<Dict, Uint8Array>();
  readonly #sent = new WeakMap<object, Map<string, PackedJobData>>();

  write(process: object, master: string, { grains, pillar }: JobData): PackedJobData {
    const sent = this.#sent.get(process) ?? new Map<string, PackedJobData>();
    const [last, next] = [sent.get(master), { grains: this.#pack(grains), pillar: this.#pack(pillar) }];
    this.#sent.set(process, sent.set(master, next));
    const ifNew = (part: keyof JobData): Uint8Array | undefined =>
      next[part] === last?.[part] ? undefined : next[part];
    return { grains: ifNew('grains'), pillar: ifNew('pillar') };
  }

  /** Each value is packed by itself, so that a process unpacks only those that its jobs read. */
  #pack(part: Dict): Uint8Array {
    const packed = this.#packed.get(part) ?? pack(Array.from(part, ([key, value]) => [key, pack(value)]));
    this.#packed.set(part, packed);
    return packed;
  }
}

/** The job process's end. */
export class JobDataReader {
  readonly #last = new Map<string, JobData>();

  /** Returns undefined if a part has never been sent. */
  read(master: string, packed: PackedJobData): JobData | undefined {
    const last = this.#last.get(master);
    const grains = packed.grains ? unpackLazily(packed.grains) : last?.grains;
    const pillar = packed.pillar ? unpackLazily(packed.pillar) : last?.pillar;
    if (grains && pillar) this.#last.set(master, { grains, pillar });
    return this.#last.get(master);
  }
}

function unpackLazily(packed: Uint8Array): Dict {
  const read = (bytes: Value): Value => unpack(bytes as Uint8Array, { keepBinary: true });
  return new LazyDict(new Dict(read(packed) as [Value, Value][]), read);
}
