import { CommandError } from '../../core/errors.js';
import { p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, dict, integer, truthy, type Value } from '../../value/value.js';
import {
  type Asn1,
  bytesOf,
  der,
  flagOf,
  hasBit,
  integerOf,
  isA,
  oidOf,
  partAt,
  partsOf,
  tagged,
  textOf,
  timeOf,
} from './der.js';
import { parseRelativeName, showRelativeName } from './distinguished-names.js';
import { pairsOf, parseGeneralNames, showGeneralName } from './general-names.js';
import { keyIdentifier } from './keys.js';
import { parseCount, parseHex, parseTime, showHex, showTime } from './values.js';

/** What extensions may say of whoever signs. One that signs its own certificate has only a key. */
export interface Signer {
  readonly keyId: Buffer;
  readonly certificate?: { readonly issuer: Asn1; readonly serial: bigint; readonly altNames: Asn1 | undefined };
}

export interface Parties {
  readonly subjectKey?: Asn1;
  readonly signer?: Signer;
}

type Fields = Record<string, Value>;

export interface ExtensionKind {
  readonly oid: string;
  /** Its name in a state's changes, if that is not the argument's. */
  readonly reported?: string;
  readonly neverCritical?: boolean;
  /** `items` are the parts of its text or list, or its one mapping, without the word `critical`. */
  readonly build: (items: readonly Value[], parties: Parties) => Asn1;
  readonly show: (value: Asn1) => Fields;
}

/** Each name is at the position of its bit or number. */
// biome-ignore format: the names read best as rows.
const [KEY_USAGES, REASON_BITS, REASON_CODES] = [
  ['digitalSignature', 'nonRepudiation', 'keyEncipherment', 'dataEncipherment', 'keyAgreement', 'keyCertSign', 'cRLSign', 'encipherOnly', 'decipherOnly'],
  ['', 'keyCompromise', 'cACompromise', 'affiliationChanged', 'superseded', 'cessationOfOperation', 'certificateHold', 'privilegeWithdrawn', 'aACompromise'],
  ['unspecified', 'keyCompromise', 'cACompromise', 'affiliationChanged', 'superseded', 'cessationOfOperation', 'certificateHold', '', 'removeFromCRL', 'privilegeWithdrawn', 'aACompromise'],
];
const TLS_FEATURES = Object.assign(Array<string>(18).fill(''), { 5: 'status_request', 17: 'status_request_v2' });

const PKIX = '1.3.6.1.5.5.7';
const PURPOSES = new Map([
  ['serverAuth', `${PKIX}.3.1`],
  ['clientAuth', `${PKIX}.3.2`],
  ['codeSigning', `${PKIX}.3.3`],
  ['emailProtection', `${PKIX}.3.4`],
  ['timeStamping', `${PKIX}.3.8`],
  ['OCSPSigning', `${PKIX}.3.9`],
  ['ipsecIKE', `${PKIX}.3.17`],
  ['pkInitKDC', '1.3.6.1.5.2.3.5'],
  ['anyExtendedKeyUsage', '2.5.29.37.0'],
  ['msSmartcardLogin', '1.3.6.1.4.1.311.20.2.2'],
  ['msCodeInd', '1.3.6.1.4.1.311.2.1.21'],
  ['msCodeCom', '1.3.6.1.4.1.311.2.1.22'],
  ['msCTLSign', '1.3.6.1.4.1.311.10.3.1'],
  ['msEFS', '1.3.6.1.4.1.311.10.3.4'],
]);
const ACCESS_METHODS = new Map([
  ['OCSP', `${PKIX}.48.1`],
  ['caIssuers', `${PKIX}.48.2`],
  ['caRepository', `${PKIX}.48.5`],
]);
const [PRACTICE_STATEMENT, USER_NOTICE] = [`${PKIX}.2.1`, `${PKIX}.2.2`];
const DIRECTORY_NAME = 4;

function positionIn(names: readonly string[], name: Value | undefined): number {
  const at = names.findIndex((one) => one !== '' && one === name);
  if (at === -1) throw new CommandError(`'${str(name ?? '')}' is not one of ${names.filter(Boolean).join(', ')}`);
  return at;
}

function nameIn(oids: ReadonlyMap<string, string>, value: Asn1): string {
  return [...oids].find(([, oid]) => oid === oidOf(value))?.[0] ?? oidOf(value);
}

function listOf(value: Value | undefined): readonly Value[] {
  return p.list('').coerce(value ?? null);
}

/** The settings among the items, whose names may be in any case. */
function settings<const K extends string>(items: readonly Value[], ...known: K[]): Partial<Record<K, Value>> {
  const entries = items
    .flatMap((item) => pairsOf(item))
    .map(([key, value]) => [
      known.find((name) => name.toLowerCase() === key.toLowerCase()) ?? known[positionIn(known, key)],
      value,
    ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

function taggedList(tag: number, items: Asn1[]): Asn1 | undefined {
  return items.length > 0 ? der.explicit(tag, ...items) : undefined;
}

function taggedCount(tag: number, value: Value | undefined): Asn1 | undefined {
  return value === undefined ? undefined : der.implicit(tag, der.integer(parseCount(value)));
}

function countOf(value: Asn1 | undefined): Value {
  return value ? integer(integerOf(value)) : null;
}

function showNames(names: Asn1 | undefined): string[] {
  return names ? partsOf(names).map(showGeneralName) : [];
}

function taggedReasons(tag: number, reasons: Value | undefined): Asn1 | undefined {
  const bits = listOf(reasons).map((reason) => positionIn(REASON_BITS, reason));
  return bits.length > 0 ? der.implicit(tag, der.namedBits(bits)) : undefined;
}

function showReasons(bits: Asn1 | undefined): string[] {
  return REASON_BITS.filter((name, at) => name && bits && hasBit(bits, at)).sort();
}

function pointName({ fullname, relativename }: { fullname?: Value; relativename?: Value }): Asn1 | undefined {
  if (fullname && relativename) throw new CommandError('fullname and relativename cannot both be given');
  const name = relativename
    ? der.implicit(1, parseRelativeName(str(relativename)))
    : taggedList(0, parseGeneralNames(listOf(fullname)));
  return name && der.explicit(0, name);
}

function showPointName(point: Asn1): Fields {
  const name = tagged(point, 0);
  const relative = name && tagged(name, 1);
  return { fullname: showNames(name && tagged(name, 0)), relativename: relative ? showRelativeName(relative) : null };
}

function policyQualifiers(given: Value): Asn1[] {
  return listOf(given).map((qualifier) => {
    if (!(qualifier instanceof Dict)) return der.sequence(der.oid(PRACTICE_STATEMENT), der.ia5(str(qualifier)));
    const { organization, noticeNumbers, text } = settings([qualifier], 'organization', 'noticeNumbers', 'text');
    const numbers = der.list(listOf(noticeNumbers).map((n) => der.integer(parseCount(n))));
    const reference =
      organization || noticeNumbers ? der.sequence(der.utf8(str(organization ?? '')), numbers) : undefined;
    return der.sequence(der.oid(USER_NOTICE), der.sequence(reference, text ? der.utf8(str(text)) : undefined));
  });
}

function showQualifier(qualifier: Asn1): Dict {
  const value = partAt(qualifier, 1);
  if (!isA(value, 'SEQUENCE')) return dict({ practice_statement: textOf(value) });
  const [reference, text] = [true, false].map((nested) => partsOf(value).find((part) => part.constructed === nested));
  return dict({
    // The misspelling is Salt's, and templates read it.
    organizataion: reference ? textOf(partAt(reference, 0)) : null,
    notice_numbers: reference ? partsOf(partAt(reference, 1)).map(countOf) : null,
    explicit_text: text ? textOf(text) : null,
  });
}

type Form = Pick<ExtensionKind, 'build' | 'show'>;

const GENERAL_NAMES: Form = {
  build: (items) => der.list(parseGeneralNames(items)),
  show: (names) => ({ value: showNames(names) }),
};

const COUNT: Form = {
  build: ([item = null]) => der.integer(parseCount(item instanceof Dict ? item.get('value') : item)),
  show: (count) => ({ value: countOf(count) }),
};

const DISTRIBUTION_POINTS: Form = {
  build: (items) =>
    der.list(
      items.map((item) => {
        const written = item instanceof Dict ? item : dict({ fullname: item });
        const point = settings([written], 'fullname', 'relativename', 'crlissuer', 'reasons');
        const issuer = taggedList(2, parseGeneralNames(listOf(point.crlissuer)));
        return der.sequence(pointName(point), taggedReasons(1, point.reasons), issuer);
      }),
    ),
  show: (points) => ({
    value: partsOf(points).map((point) => {
      const { fullname, relativename } = showPointName(point);
      const [crlissuer, reasons] = [showNames(tagged(point, 2)), showReasons(tagged(point, 1))];
      return dict({ crlissuer, fullname, reasons, relativename });
    }),
  }),
};

/** Extensions by the name of their argument, in the order in which a certificate has them. */
export const EXTENSION_KINDS = {
  basicConstraints: {
    oid: '2.5.29.19',
    build: (items) => {
      const { ca, pathlen } = settings(items, 'ca', 'pathlen');
      const isCa = positionIn(['false', 'true'], str(ca ?? '').toLowerCase()) === 1;
      if (pathlen !== undefined && !isCa) throw new CommandError('pathlen is only for a CA');
      return der.sequence(der.flag(isCa), pathlen === undefined ? undefined : der.integer(parseCount(pathlen)));
    },
    show: (value) => ({
      ca: flagOf(partsOf(value).find((part) => isA(part, 'BOOLEAN'))),
      pathlen: countOf(partsOf(value).find((part) => isA(part, 'INTEGER'))),
    }),
  },
  keyUsage: {
    oid: '2.5.29.15',
    build: (items) =>
      der.namedBits(items.flatMap((item) => str(item).split(/\s+/)).map((use) => positionIn(KEY_USAGES, use))),
    show: (bits) =>
      Object.fromEntries([...KEY_USAGES].sort().map((use) => [use, hasBit(bits, KEY_USAGES.indexOf(use))])),
  },
  extendedKeyUsage: {
    oid: '2.5.29.37',
    build: (items) => der.list(items.map((item) => der.oid(PURPOSES.get(str(item)) ?? str(item)))),
    show: (purposes) => ({ value: partsOf(purposes).map((purpose) => nameIn(PURPOSES, purpose)) }),
  },
  subjectKeyIdentifier: {
    oid: '2.5.29.14',
    neverCritical: true,
    build: ([item = null], { subjectKey }) => {
      const id = item === 'hash' && subjectKey ? keyIdentifier(subjectKey) : parseHex(item);
      if (!id) throw new CommandError("It must be 'hash' or hexadecimal digits");
      return der.octets(id);
    },
    show: (id) => ({ value: showHex(bytesOf(id)) }),
  },
  authorityKeyIdentifier: {
    oid: '2.5.29.35',
    neverCritical: true,
    build: (items, { signer }) => {
      const { keyid, issuer } = settings(items, 'keyid', 'issuer');
      const id = keyid !== undefined && signer ? der.implicit(0, der.octets(signer.keyId)) : undefined;
      const own = issuer === 'always' || (issuer !== undefined && !id) ? signer?.certificate : undefined;
      if (!own && (issuer === 'always' || !id)) throw new CommandError('The issuer can only come from a signing_cert');
      const name = own && der.explicit(1, der.explicit(DIRECTORY_NAME, own.issuer));
      return der.sequence(id, name, taggedCount(2, own?.serial));
    },
    show: (value) => {
      const [id, issuer, serial] = [0, 1, 2].map((tag) => tagged(value, tag));
      return {
        keyid: id ? showHex(bytesOf(id)) : null,
        issuer: issuer ? showNames(issuer) : null,
        issuer_sn: serial ? showHex(integerOf(serial)) : null,
      };
    },
  },
  issuerAltName: {
    ...GENERAL_NAMES,
    oid: '2.5.29.18',
    build: (items, { signer }) => {
      const names = items.flatMap((item) => {
        if (pairsOf(item).join() !== 'issuer,copy') return parseGeneralNames([item]);
        if (!signer?.certificate?.altNames) throw new CommandError('The signing_cert has no subjectAltName to copy');
        return partsOf(signer.certificate.altNames);
      });
      return der.list(names);
    },
  },
  authorityInfoAccess: {
    oid: `${PKIX}.1.1`,
    build: (items) =>
      der.list(
        items
          .flatMap((item) => pairsOf(item, ';'))
          .map(([method, name]) =>
            der.sequence(der.oid(ACCESS_METHODS.get(method) ?? method), ...parseGeneralNames([name])),
          ),
      ),
    show: (accesses) => ({
      value: partsOf(accesses).map((access) =>
        dict({ [nameIn(ACCESS_METHODS, partAt(access, 0))]: showGeneralName(partAt(access, 1)).replace(/^\w+:/, '') }),
      ),
    }),
  },
  subjectAltName: { ...GENERAL_NAMES, oid: '2.5.29.17' },
  crlDistributionPoints: { ...DISTRIBUTION_POINTS, oid: '2.5.29.31', reported: 'cRLDistributionPoints' },
  issuingDistributionPoint: {
    oid: '2.5.29.28',
    build: (items) => {
      const point = settings(
        items,
        'fullname',
        'relativename',
        'onlyuser',
        'onlyCA',
        'onlysomereasons',
        'indirectCRL',
        'onlyAA',
      );
      const flag = (tag: number, value: Value | undefined): Asn1 | undefined => {
        const set = der.flag(truthy(value));
        return set && der.implicit(tag, set);
      };
      const scope = [flag(1, point.onlyuser), flag(2, point.onlyCA), taggedReasons(3, point.onlysomereasons)];
      return der.sequence(pointName(point), ...scope, flag(4, point.indirectCRL), flag(5, point.onlyAA));
    },
    show: (point) => ({
      ...showPointName(point),
      // The misspelling is Salt's, and templates read it.
      onysomereasons: showReasons(tagged(point, 3)),
      onlyuser: flagOf(tagged(point, 1)),
      onlyCA: flagOf(tagged(point, 2)),
      onlyAA: flagOf(tagged(point, 5)),
      indirectCRL: flagOf(tagged(point, 4)),
    }),
  },
  certificatePolicies: {
    oid: '2.5.29.32',
    build: (items) =>
      der.list(
        items
          .flatMap((item) => pairsOf(item))
          .map(([oid, given]) =>
            der.sequence(der.oid(oid), truthy(given) ? der.list(policyQualifiers(given)) : undefined),
          ),
      ),
    show: (policies) => ({
      value: partsOf(policies).map((policy) => {
        const [oid, qualifiers] = partsOf(policy);
        return dict({ [oidOf(oid)]: qualifiers ? partsOf(qualifiers).map(showQualifier) : [] });
      }),
    }),
  },
  policyConstraints: {
    oid: '2.5.29.36',
    build: (items) => {
      const given = settings(items, 'requireExplicitPolicy', 'inhibitPolicyMapping');
      return der.sequence(taggedCount(0, given.requireExplicitPolicy), taggedCount(1, given.inhibitPolicyMapping));
    },
    show: (value) => ({
      inhibitPolicyMapping: countOf(tagged(value, 1)),
      requireExplicitPolicy: countOf(tagged(value, 0)),
    }),
  },
  inhibitAnyPolicy: { ...COUNT, oid: '2.5.29.54' },
  nameConstraints: {
    oid: '2.5.29.30',
    build: (items) => {
      const pairs = items.flatMap((item) => pairsOf(item, ';'));
      const subtrees = (tag: number): Asn1 | undefined => {
        const own = pairs.filter(([scope]) => positionIn(['permitted', 'excluded'], scope) === tag);
        const names = parseGeneralNames(own.flatMap(([, given]) => listOf(given)));
        return taggedList(
          tag,
          names.map((name) => der.sequence(name)),
        );
      };
      return der.sequence(subtrees(0), subtrees(1));
    },
    show: (value) => {
      const names = (subtrees: Asn1 | undefined): string[] =>
        subtrees ? partsOf(subtrees).map((subtree) => showGeneralName(partAt(subtree, 0))) : [];
      return { excluded: names(tagged(value, 1)), permitted: names(tagged(value, 0)) };
    },
  },
  noCheck: { oid: `${PKIX}.48.1.5`, reported: 'OCSPNoCheck', build: der.null, show: () => ({ value: true }) },
  tlsfeature: {
    oid: `${PKIX}.1.24`,
    reported: 'TLSFeature',
    build: (items) => der.list(items.map((item) => der.integer(positionIn(TLS_FEATURES, item)))),
    show: (features) => ({
      value: partsOf(features).map((one) => TLS_FEATURES[Number(integerOf(one))] || countOf(one)),
    }),
  },
  cRLNumber: { ...COUNT, oid: '2.5.29.20', neverCritical: true },
  deltaCRLIndicator: { ...COUNT, oid: '2.5.29.27' },
  freshestCRL: { ...DISTRIBUTION_POINTS, oid: '2.5.29.46' },
  certificateIssuer: { ...GENERAL_NAMES, oid: '2.5.29.29' },
  CRLReason: {
    oid: '2.5.29.21',
    build: ([reason]) => der.enumerated(positionIn(REASON_CODES, reason)),
    show: (code) => ({ value: REASON_CODES[Number(integerOf(code))] || countOf(code) }),
  },
  invalidityDate: {
    oid: '2.5.29.24',
    build: ([time = null]) => der.generalizedTime(parseTime(time)),
    show: (time) => ({ value: showTime(timeOf(time)) }),
  },
} satisfies Record<string, ExtensionKind>;
