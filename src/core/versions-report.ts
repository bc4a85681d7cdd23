import { createRequire } from 'node:module';
import { machine, release, type } from 'node:os';
import { SALT_VERSION, saltpanRelease } from './version.js';

export function versionSections(): Record<string, Record<string, string | undefined>> {
  const manifest: { dependencies: Record<string, string> } = createRequire(import.meta.url)('../../package.json');
  return {
    'Salt Version': { Salt: SALT_VERSION, Saltpan: saltpanRelease() },
    'Dependency Versions': {
      'Node.js': process.versions.node,
      OpenSSL: process.versions.openssl,
      ...manifest.dependencies,
    },
    'System Versions': { machine: machine(), release: release(), system: type() },
  };
}

export function versionsReport(): string {
  return Object.entries(versionSections())
    .map(([title, rows]) =>
      [`${title}:`, ...Object.entries(rows).map(([name, version]) => `${name.padStart(14)}: ${version}`)].join('\n'),
    )
    .join('\n\n');
}
