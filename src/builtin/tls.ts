import { generateKeyPair, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { isIP } from 'node:net';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import forge from 'node-forge';
import { writeAtomic } from '../core/atomic-write.js';
import { ArgumentError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { type Args, p } from '../plugin/params.js';
import { str } from '../value/repr.js';

const DAY_MS = 86_400_000;
const [DNS_NAME, IP_ADDRESS] = [2, 7];

const cacert_path = p.str('The folder of certificates; by default `ca.cert_base_path`, or /etc/pki').optional();

const CERTIFICATE = {
  tls_dir: p.str('The folder within it').default('tls'),
  bits: p.int('The size of the RSA key').default(2048),
  days: p.int('For how long it is valid').default(365),
  CN: p.str('The host name or address that it is for').default('localhost'),
  C: p.str('Country').default('US'),
  ST: p.str('State').default('Utah'),
  L: p.str('City').default('Salt Lake City'),
  O: p.str('Organisation').default('SaltStack'),
  OU: p.str('Unit').optional(),
  emailAddress: p.str('Contact').optional(),
  cacert_path,
  cert_filename: p.str('The name of the two files; by default `CN`').optional(),
  digest: p.oneOf('The digest of its signature', ['sha256', 'sha384', 'sha512']).default('sha256'),
  replace: p.bool('Replace a certificate that exists').default(false),
};

async function basePath(given: string | null, ctx: Context): Promise<string> {
  return given || str((await ctx.call('config.option', ['ca.cert_base_path'])) || '/etc/pki');
}

function subjectOf({ C, ST, L, O, OU, CN, emailAddress }: Args<typeof CERTIFICATE>): forge.pki.CertificateField[] {
  // The library's types give this field the wrong enumeration.
  const valueTagClass = forge.asn1.Type.UTF8 as number;
  const names = Object.entries({ ST, L, O, OU, CN }).flatMap(([shortName, value]) =>
    value ? [{ shortName, value, valueTagClass }] : [],
  );
  const contact = {
    name: 'emailAddress',
    value: emailAddress ?? '',
    valueTagClass: forge.asn1.Type.IA5STRING as number,
  };
  return [{ shortName: 'C', value: C }, ...names, ...(emailAddress ? [contact] : [])];
}

async function selfSigned(a: Args<typeof CERTIFICATE>): Promise<{ key: string; certificate: string }> {
  const { publicKey, privateKey } = await promisify(generateKeyPair)('rsa', {
    modulusLength: a.bits,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.publicKeyFromPem(publicKey);
  // The first byte keeps the number positive and its encoding minimal.
  certificate.serialNumber = `01${randomBytes(15).toString('hex')}`;
  certificate.validity.notAfter = new Date(certificate.validity.notBefore.getTime() + a.days * DAY_MS);
  certificate.setSubject(subjectOf(a));
  certificate.setIssuer(subjectOf(a));
  // Today's clients look for the host here, and not in CN.
  const host = isIP(a.CN) ? { type: IP_ADDRESS, ip: a.CN } : { type: DNS_NAME, value: a.CN };
  if (/^[\w*.:-]+$/.test(a.CN)) certificate.setExtensions([{ name: 'subjectAltName', altNames: [host] }]);
  certificate.sign(forge.pki.privateKeyFromPem(privateKey), forge.md[a.digest].create());
  return { key: privateKey, certificate: forge.pki.certificateToPem(certificate).replaceAll('\r\n', '\n') };
}

export const functions: FunctionTable = {
  cert_base_path: defineFunction({
    summary: 'Give the folder in which certificates are made.',
    params: { cacert_path },
    run: (a, ctx) => basePath(a.cacert_path, ctx),
  }),
  create_self_signed_cert: defineFunction({
    summary: 'Make a private key and a certificate that it signs itself, such as salt-api needs.',
    params: CERTIFICATE,
    examples: ['salt-call --local tls.create_self_signed_cert CN=salt.example.com'],
    run: async (a, ctx) => {
      const name = a.cert_filename || a.CN;
      if (name.includes('/')) throw new ArgumentError(`'${name}' cannot name a file. Give another cert_filename.`);
      if (a.bits < 2048 || a.bits > 16384) throw new ArgumentError("The argument 'bits' must be from 2048 to 16384.");
      if (a.days < 1 || a.days > 365_000) throw new ArgumentError("The argument 'days' must be from 1 to 365000.");
      if (!/^[A-Za-z]{2}$/.test(a.C)) throw new ArgumentError("The argument 'C' must be two letters.");
      const stem = `${await basePath(a.cacert_path, ctx)}/${a.tls_dir}/certs/${name}`;
      if (!a.replace && existsSync(`${stem}.crt`)) return `Certificate "${name}" already exists`;
      const { key, certificate } = await selfSigned(a);
      await mkdir(dirname(stem), { recursive: true });
      await writeAtomic(`${stem}.key`, key, { mode: 0o600 });
      await writeAtomic(`${stem}.crt`, certificate, { mode: 0o644 });
      return `Created Private Key: "${stem}.key" Created Certificate: "${stem}.crt"`;
    },
  }),
};
