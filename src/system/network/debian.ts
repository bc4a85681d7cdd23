import { repr } from '../../value/repr.js';
import { linesOf } from '../files/lines.js';
import { readTextFile } from '../files/text-file.js';
import { debianBondOptions, interfaceFrom, showInterface } from './debian-interface.js';
import { given } from './devices.js';
import { readInterface, requireSourced, writeInterface } from './interfaces-file.js';
import {
  type Draft,
  installIfMissing,
  type NetworkConfig,
  type StaticRoute,
  withLine,
  writeConfig,
} from './network-config.js';
import { HOSTNAME, type Settings } from './settings.js';

const DEFAULTS_FILE = '/etc/default/networking';
const HOSTNAME_FILE = '/etc/hostname';
const RESOLVER_FILE = '/etc/resolv.conf';

/** The packages that teach ifupdown each type of interface. */
const HELPERS: ReadonlyMap<string, string> = new Map([
  ['vlan', 'vlan'],
  ['bridge', 'bridge-utils'],
  ['bond', 'ifenslave'],
]);

function read(path: string): string {
  return readTextFile(path).text;
}

/** Salt's lines of an interface end with an empty one. */
function interfaceLines(text: string): string[] {
  return linesOf(`${text}\n`);
}

function bondFile(name: string): string {
  return `/etc/modprobe.d/${name}.conf`;
}

/** The order of a module's options means nothing, and must not restart the bond. */
function withSortedOptions(line: string): string {
  const [keyword, name, ...options] = line.trim().split(/\s+/);
  return keyword === 'options' ? `options ${name} ${options.sort().join(' ')}\n` : line;
}

/** ifupdown runs no script that has a dot in its name. */
function routeScripts(name: string): [path: string, verb: string][] {
  const file = `route-${name.replaceAll('.', '_')}`;
  return [
    [`/etc/network/if-up.d/${file}`, 'add'],
    [`/etc/network/if-down.d/${file}`, 'del'],
  ];
}

function routeScript(name: string, verb: string, routes: readonly StaticRoute[]): string {
  const commands = routes.map(({ name: comment, destination, gateway, metric }) => {
    const command = `ip route ${verb} ${destination} ${gateway ? `via ${gateway}` : ''} dev ${name}`;
    return `${comment ? `# ${comment}\n` : ''}${command}${metric ? ` metric ${metric}` : ''}\n`;
  });
  return `#!/bin/sh\n# ${verb}\ntest "\${IFACE}" = "${name}" || exit 0\n${commands.join('')}`;
}

/** The texts of the files that hold the settings of the whole machine. */
interface SystemFiles {
  defaults: string;
  hostname: string;
  resolver: string;
}

function readSystemFiles(): SystemFiles {
  return { defaults: read(DEFAULTS_FILE), hostname: read(HOSTNAME_FILE), resolver: read(RESOLVER_FILE) };
}

function systemLines({ defaults, hostname, resolver }: SystemFiles): string[] {
  const last = (text: string, pattern: RegExp): string | undefined => [...text.matchAll(pattern)].at(-1)?.[1];
  const search = last(resolver, /^search[ \t]+([^#;\n]*)/gm)?.match(/\S+/g);
  return given([
    ['NETWORKING', last(defaults, /^CONFIGURE_INTERFACES=["']?(\w+)/gm)],
    ['HOSTNAME', /^[^#\s]+/m.exec(hostname)?.[0]],
    ['DOMAIN', last(resolver, /^domain[ \t]+(\S+)/gm)],
    ['SEARCH', search ? repr([...search]) : undefined],
  ]).map(([key, value]) => `${key}=${value}\n`);
}

function draftSystem(settings: Settings): Draft {
  const [old, files] = [readSystemFiles(), readSystemFiles()];
  const [enabled, name] = [settings.spelt('enabled', 'yes', 'no'), settings.text('hostname', HOSTNAME)];
  const [, host, domain] = /^([^.]+)(?:\.(.+))?/.exec(name ?? '') ?? [];
  const search = settings.words('search');
  if (enabled) files.defaults = withLine(old.defaults, /^CONFIGURE_INTERFACES=/, `CONFIGURE_INTERFACES=${enabled}`);
  if (host && ![host, name].includes(old.hostname.trim()))
    files.hostname = `${settings.isOn('apply_hostname') ? name : host}\n`;
  // The resolver uses whichever of `domain` and `search` comes last.
  if (domain) {
    const hasDomain = /^domain\s/m.test(old.resolver);
    files.resolver = hasDomain
      ? withLine(old.resolver, /^domain\s/, `domain ${domain}`)
      : `domain ${domain}\n${old.resolver}`;
  }
  if (search?.length) files.resolver = withLine(files.resolver, /^search\s/, `search ${search.join(' ')}`);
  const paths = { defaults: DEFAULTS_FILE, hostname: HOSTNAME_FILE, resolver: RESOLVER_FILE };
  return {
    lines: systemLines(files),
    write: async () => {
      for (const key of ['defaults', 'hostname', 'resolver'] as const)
        if (files[key] !== old[key]) await writeConfig(paths[key], files[key]);
    },
  };
}

export const debian: NetworkConfig = {
  readInterface: (name) => {
    const found = readInterface(name);
    return found ? interfaceLines(showInterface(name, found)) : [];
  },
  draftInterface: (name, type, enabled, settings) => {
    const text = showInterface(name, interfaceFrom(name, type, enabled, settings));
    const filename = settings.text('filename');
    if (filename !== undefined) requireSourced(filename);
    return {
      lines: interfaceLines(text),
      write: async (ctx) => {
        await installIfMissing(ctx, HELPERS.get(type));
        await writeInterface(name, text, filename);
      },
    };
  },
  bond: {
    read: (name) => linesOf(read(bondFile(name))).map(withSortedOptions),
    draft: (name, settings) => {
      const options = Array.from(debianBondOptions(settings), ([key, value]) => `${key}=${value} `);
      const lines = [`alias ${name} bonding\n`, `options ${name} ${options.join('')}`].map(withSortedOptions);
      return { lines, write: () => writeConfig(bondFile(name), lines.join('')) };
    },
  },
  readRoutes: (name) => routeScripts(name).flatMap(([path]) => linesOf(read(path))),
  draftRoutes: (name, routes) => {
    const scripts = routeScripts(name).map(([path, verb]) => [path, routeScript(name, verb, routes)] as const);
    return {
      lines: scripts.flatMap(([, text]) => linesOf(text)),
      write: async () => {
        for (const [path, text] of scripts) await writeConfig(path, text, { mode: 0o755 });
      },
    };
  },
  readSystem: () => systemLines(readSystemFiles()),
  draftSystem,
  service: () => 'networking',
};
