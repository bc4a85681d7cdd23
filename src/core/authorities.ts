import { existsSync, readFileSync } from 'node:fs';

const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** A site installs its private authority in the machine's own bundle. Node's authorities apply only without one. */
export function trustedAuthorities(chosen: string | undefined): Buffer | undefined {
  const path = chosen || process.env.SSL_CERT_FILE || SYSTEM_BUNDLES.find((bundle) => existsSync(bundle));
  return path === undefined ? undefined : readFileSync(path);
}
