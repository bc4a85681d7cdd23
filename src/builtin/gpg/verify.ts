import { type Dict, dict } from '../../value/value.js';
import { type GpgResult, statusesOf } from './gnupg.js';

const VERDICTS: ReadonlyMap<string | undefined, string> = new Map([
  ['GOODSIG', 'signature valid'],
  ['BADSIG', 'signature bad'],
  ['EXPSIG', 'signature expired'],
  ['EXPKEYSIG', 'signing key has expired'],
  ['REVKEYSIG', 'signing key was revoked'],
  ['ERRSIG', 'signature error'],
]);

/** Of two messages in one file, gpg checks the first and reports one of these. */
const SPOILERS = ['BADSIG', 'ERROR', 'UNEXPECTED', 'NODATA'];

interface Signature {
  readonly username: string | null;
  readonly key_id: string;
  readonly fingerprint: string | null;
  readonly trust_level: string | null;
  readonly status: string;
}

function signaturesIn({ statuses }: GpgResult): Signature[] {
  const reports: (readonly string[])[][] = [];
  for (const words of statuses) {
    if (words[0] === 'NEWSIG') reports.push([]);
    else reports.at(-1)?.push(words);
  }
  return reports.map((report) => {
    const [verdict, key_id = '', ...name] = report.find(([keyword]) => VERDICTS.has(keyword)) ?? [];
    const [trust] = report.find(([keyword]) => keyword?.startsWith('TRUST_')) ?? [];
    const lacksKey = report.some(([keyword]) => keyword === 'NO_PUBKEY');
    return {
      username: verdict === 'ERRSIG' ? null : name.join(' '),
      key_id,
      fingerprint: statusesOf({ statuses: report }, 'VALIDSIG')[0]?.at(-1) ?? null,
      trust_level: trust?.replace(/TRUST_(.)(.*)/, (_, first, rest) => first + rest.toLowerCase()) ?? null,
      status: lacksKey ? 'no public key' : (VERDICTS.get(verdict) ?? 'signature error'),
    };
  });
}

/** Salt's answer for a verification. A signature by a key that has expired or been revoked does not count. */
export function verdictOf(result: GpgResult, any: readonly string[], all: readonly string[]): Dict {
  const signatures = signaturesIn(result);
  const spoilt = result.statuses.some(([keyword = '']) => SPOILERS.includes(keyword));
  const good = spoilt
    ? []
    : signatures.filter(({ status, fingerprint }) => fingerprint && status === VERDICTS.get('GOODSIG'));
  if (any.length + all.length === 0) {
    const last = good.at(-1);
    if (!last) return dict({ res: false, message: 'The signature could not be verified.' });
    const { username, key_id, trust_level } = last;
    return dict({ res: true, username, key_id, trust_level, message: 'The signature is verified.' });
  }
  const signed = (key: string): boolean => good.some(({ fingerprint }) => fingerprint === key);
  const answer = (res: boolean, message: string): Dict =>
    dict({ res, message, signatures: signatures.map((one) => dict({ ...one })) });
  if (any.length > 0 && !any.some(signed)) {
    return answer(false, 'None of the public keys listed in signed_by_any provided a valid signature');
  }
  const absent = all.find((key) => !signed(key));
  if (absent)
    return answer(false, `Public key ${absent} has not provided a valid signature, but was listed in signed_by_all`);
  return answer(true, 'All required keys have provided a signature');
}
