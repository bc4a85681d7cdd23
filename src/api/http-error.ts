import { SaltError } from '../core/errors.js';

/** A failure that has its own HTTP status. */
export class HttpError extends SaltError {
  override name = 'HttpError';

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}
