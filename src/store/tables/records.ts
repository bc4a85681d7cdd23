import { createHash } from 'node:crypto';
import { SaltError } from '../../core/errors.js';
import { asBuffer } from '../../core/text.js';
import { Dict, type Value } from '../../value/value.js';
import { StoreError } from '../store-error.js';

/** How values become bytes. The wire's codec is handed in, as this layer lies above the protocol. */
export interface Codec {
  pack(value: Value): Uint8Array;
  unpack(bytes: Uint8Array, options?: { readonly onlyKeys?: ReadonlySet<string> | undefined }): Value;
}

/** The error for a damaged record says which one it is, and what mends it if that needs no backup. */
interface RecordName {
  readonly what: string;
  readonly remedy?: string;
}

/** Values as the bytes of a column. Both stores write the same, so a row can be copied from one to the other. */
export class Records {
  constructor(
    private readonly storeName: string,
    private readonly codec: Codec,
  ) {}

  pack(value: Value): Buffer {
    return asBuffer(this.codec.pack(value));
  }

  /** Bytes are a mapping that is already packed. */
  packOptional(value: Dict | Uint8Array | undefined): Buffer | null {
    return value instanceof Dict ? this.pack(value) : value ? asBuffer(value) : null;
  }

  unpack(bytes: Uint8Array, name: RecordName, onlyKeys?: ReadonlySet<string>): Value {
    try {
      return this.codec.unpack(bytes, { onlyKeys });
    } catch (error) {
      if (!(error instanceof SaltError)) throw error;
      throw this.#damage(name, error.message);
    }
  }

  unpackDict(bytes: Uint8Array, name: RecordName, onlyKeys?: ReadonlySet<string>): Dict {
    const value = this.unpack(bytes, name, onlyKeys);
    if (value instanceof Dict) return value;
    throw this.#damage(name, 'it is not a mapping');
  }

  #damage({ what, remedy = 'To get it back, restore the store from a backup.' }: RecordName, why: string): StoreError {
    return new StoreError(`The store ${this.storeName} is damaged: ${what} cannot be read (${why}). ${remedy}`);
  }
}

export function hashOf(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}
