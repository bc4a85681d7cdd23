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

/** The minion chooses anew in each request. For an algorithm that we lack, this returns Salt's word for the fault. */
export function chosenAlgorithms(fields: Dict): Algorithms | 'bad enc algo' | 'bad sig algo' {
  const enc = fields.get('enc_algo') ?? DEFAULT_ENC_ALGORITHM;
  const sig = fields.get('sig_algo') ?? DEFAULT_SIG_ALGORITHM;
  if (!isEncAlgorithm(enc)) return 'bad enc algo';
  return isSigAlgorithm(sig) ? { enc, sig } : 'bad sig algo';
}
