import { SaltError } from '../../core/errors.js';
import type { Dict } from '../../value/value.js';

/** What is known of a minion. */
interface Candidate {
  readonly id: string;
  readonly grains?: Dict | undefined;
  readonly pillar?: Dict | undefined;
}

/** A matcher gives undefined when the answer depends on grains or pillar that the candidate lacks. */
export type Matcher = (candidate: Candidate) => boolean | undefined;

/** A target that cannot be understood. */
export class TargetError extends SaltError {
  override name = 'TargetError';
}
