import { OutageError } from '../core/errors.js';

/** The store could not be opened, read or written. Nothing was changed, unless a link was lost during a commit. */
export class StoreError extends OutageError {
  override name = 'StoreError';
}
