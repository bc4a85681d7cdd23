import { X509Certificate } from 'node:crypto';
import { readFileSync, realpathSync } from 'node:fs';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { fileParam } from '../../system/files/arguments.js';
import { isDirectory, isFile, namesIn } from '../../system/files/inspect.js';
import { Permissions } from '../../system/files/permissions.js';
import { localFields, strftime } from '../../value/strftime.js';
import { Dict, dict, integer } from '../../value/value.js';
import { type Certificate, certificateIn } from '../x509/certificates.js';
import { decode } from '../x509/der.js';
import { fieldsOf } from '../x509/distinguished-names.js';
import { describeExtensions } from '../x509/extensions.js';
import { algorithmOf } from '../x509/signatures.js';
import { type CertArgs, certParams, renewalWindow, runCertbot } from './certbot.js';

const LIVE = '/etc/letsencrypt/live';
const DAY_MS = 86_400_000;

const name = p.str('The name under which certbot keeps the certificate');

function certificatePath(certname: string): string {
  return `${LIVE}/${certname}/cert.pem`;
}

function has(certname: string): boolean {
  return isFile(certificatePath(certname));
}

function load(certname: string): Certificate {
  if (!has(certname)) throw new CommandError(`${certificatePath(certname)} does not exist`);
  return certificateIn(readFileSync(certificatePath(certname)));
}

function renewalTime(certname: string, days: number | null): Date {
  return new Date(load(certname).notAfter.getTime() - (days ?? 0) * DAY_MS);
}

function needsRenewal(certname: string, window: number | true | null): boolean {
  return window === true || renewalTime(certname, window) <= new Date();
}

function localTime(date: Date): string {
  return strftime(localFields(date), '%FT%T');
}

function describe({ bytes, subject, issuer, serial, notBefore, notAfter, extensions }: Certificate): Dict {
  const { fingerprint256, subjectAltName } = new X509Certificate(bytes);
  const algorithm = algorithmOf(decode(bytes));
  return dict({
    fingerprint: fingerprint256,
    subject: fieldsOf(subject),
    issuer: fieldsOf(issuer),
    serial_number: integer(serial),
    not_before: notBefore.getTime() / 1000,
    not_after: notAfter.getTime() / 1000,
    extensions: [...describeExtensions(extensions).keys()],
    subject_alt_names: subjectAltName?.match(/(?<=DNS:|IP Address:)[^,]+/g) ?? undefined,
    signature_algorithm: algorithm.name ?? algorithm.oid,
  });
}

function refusal(comment: string): Outcome {
  return new Outcome(dict({ result: false, comment }), 1);
}

async function obtain(a: CertArgs, ctx: Context): Promise<Dict | Outcome> {
  if (a.test_cert && a.server) return refusal('Use either server or test_cert, not both');
  const [certname, account] = [a.certname ?? a.name, fileParam.account('')];
  const mode = fileParam.mode('').coerce(a.mode);
  const permissions = await Permissions.of(account.coerce(a.owner), account.coerce(a.group), mode);
  // A CA issues few certificates in a week, so none is asked for if its key could not be handed over.
  permissions.access();
  const old = has(certname) ? load(certname) : undefined;
  const result = await runCertbot(ctx, a, old !== undefined && needsRenewal(certname, a.renew));
  if (result.retcode !== 0) return refusal(`Certificate ${a.name} renewal failed with:\n${result.stderr}`);
  const { bytes, notAfter } = load(certname);
  const isSame = old?.bytes.equals(bytes);
  const issued = `Certificate ${certname} ${old ? 'renewed' : 'obtained'}`;
  return dict({
    comment: isSame ? `Certificate ${certificatePath(certname)} unchanged` : issued,
    not_after: localTime(notAfter),
    changes: permissions.enforce(realpathSync.native(`${LIVE}/${certname}/privkey.pem`)),
    result: isSame ? null : true,
  });
}

export const functions: FunctionTable = {
  cert: defineFunction({
    summary: 'Have certbot obtain or renew a certificate.',
    params: certParams,
    examples: ['salt web1 acme.cert shop.example.com email=ops@example.com webroot=/var/www/shop renew=14'],
    run: obtain,
  }),
  certs: defineFunction({
    summary: "List certbot's certificates.",
    params: {},
    run: () => (isDirectory(LIVE) ? namesIn(LIVE).filter((each) => isDirectory(`${LIVE}/${each}`)) : []),
  }),
  has: defineFunction({ summary: 'Say whether a certificate exists.', params: { name }, run: (a) => has(a.name) }),
  info: defineFunction({
    summary: 'Describe a certificate.',
    params: { name },
    run: (a) => (has(a.name) ? describe(load(a.name)) : new Dict()),
  }),
  expires: defineFunction({
    summary: 'Give the local time at which a certificate expires.',
    params: { name },
    run: (a) => localTime(load(a.name).notAfter),
  }),
  renew_by: defineFunction({
    summary: 'Give the local time from which a certificate needs renewal.',
    params: { name, window: p.int('Days before it expires').optional() },
    run: (a) => localTime(renewalTime(a.name, a.window)),
  }),
  needs_renewal: defineFunction({
    summary: 'Say whether a certificate needs renewal.',
    params: { name, window: renewalWindow },
    run: (a) => needsRenewal(a.name, a.window),
  }),
};
