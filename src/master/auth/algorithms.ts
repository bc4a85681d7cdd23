import {
  DEFAULT_ENC_ALGORITHM,
  DEFAULT_SIG_ALGORITHM,
  type EncAlgorithm,
  isEncAlgorithm,
  isSigAlgorithm,
  type SigAlgorithm,
} from '../../protocol/crypto/rsa.js';
import type { Dict } from '../../value/value.js';

export interface Algorithms {
  readonly enc: EncAlgorithm;
  readonly sig: SigAlgorithm;
}

/** The minion chooses, request by request. A choice that we lack gives Salt's word for that. */
export function chosenAlgorithms(fields: Dict): Algorithms | 'bad enc algo' | 'bad sig algo' {
  const enc = fields.get('enc_algo') ?? DEFAULT_ENC_ALGORITHM;
  const sig = fields.get('sig_algo') ?? DEFAULT_SIG_ALGORITHM;
  if (!isEncAlgorithm(enc)) return 'bad enc algo';
  return isSigAlgorithm(sig) ? { enc, sig } : 'bad sig algo';
}
