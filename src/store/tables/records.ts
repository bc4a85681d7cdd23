import { createHash } from 'node:crypto';
import { asBuffer } from '../../core/text.js';
import { Dict, type Value } from '../../value/value.js';
import { StoreError } from '../store-error.js';

/** How values become bytes. The wire's codec is handed in, as this layer lies above the protocol. */
export interface Codec {
  pack(value: Value): Uint8Array;
  unpack(bytes: Uint8Array, options?: { readonly onlyKeys?: ReadonlySet<string> | undefined }): Value;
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

  unpack(bytes: Uint8Array): Value {
    return this.codec.unpack(bytes);
  }

  unpackDict(bytes: Uint8Array, onlyKeys?: ReadonlySet<string>): Dict {
    const value = this.codec.unpack(bytes, { onlyKeys });
    if (value instanceof Dict) return value;
    throw new StoreError(`The store ${this.storeName} is damaged: a record is not a mapping.`);
  }
}

export function hashOf(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}
