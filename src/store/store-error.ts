import { OutageError } from '../core/errors.js';

/** The store could not be opened, read or written. Nothing was changed. */
export class StoreError extends OutageError {
  override name = 'StoreError';
}
