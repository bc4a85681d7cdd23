import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { flag, option, safe, type ToolResult, tryTool } from '../../system/command/tool.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { truthy, type Value } from '../../value/value.js';

const PROGRAMS = ['certbot', 'letsencrypt', 'certbot-auto', 'letsencrypt-auto', '/opt/letsencrypt/letsencrypt-auto'];
const NO_TLS_SNI = "Let's Encrypt and certbot have dropped the TLS-SNI challenge.";

function toWindow(value: Value): number | true | null {
  if (/^(force|true)$/i.test(str(value))) return true;
  if (!truthy(value)) return null;
  if (!/^\d+$/.test(str(value))) throw new ArgumentError('must be a number of days, True or force');
  return Number(str(value));
}

export const renewalWindow: Param<number | true | null> = new Param(
  'Renew this many days before the certificate expires, or with True or `force`, now',
  'days | force',
  toWindow,
).default(null);

export const certParams = {
  name: safe.word('The first domain'),
  aliases: safe.list(safe.word('Further domains')).default(null),
  email: safe.operand("The account's address").optional(),
  webroot: p.any("A web server's folder for the challenge, or True for the one in cli.ini").default(null),
  test_cert: p.bool("Use Let's Encrypt's staging server").default(false),
  renew: renewalWindow,
  keysize: p.int('Use an RSA key of this size').optional(),
  server: safe.location("The URL of the CA's directory; by default certbot's own").optional(),
  owner: p.any("The private key's owner").default('root'),
  group: p.any("The private key's group").default('root'),
  mode: p.any("The private key's mode").default('0640'),
  certname: safe.word('The name under which it is kept; by default `name`').optional(),
  preferred_challenges: safe.operand('The kinds of challenge, with commas').optional(),
  tls_sni_01_port: p.unsupported(NO_TLS_SNI),
  tls_sni_01_address: p.unsupported(NO_TLS_SNI),
  http_01_port: p.int("The port of certbot's own web server").optional(),
  http_01_address: safe.word('The address of that server').optional(),
  dns_plugin: safe.word("certbot's plugin for a DNS challenge, such as `cloudflare`").optional(),
  dns_plugin_credentials: safe.operand("The plugin's file of credentials").optional(),
  dns_plugin_propagate_seconds: p.int('How long the plugin waits for its record to spread').default(10),
};

export type CertArgs = Args<typeof certParams>;

function challengeOptions(a: CertArgs): string[] {
  if (truthy(a.webroot)) {
    return ['--authenticator=webroot', ...flag(`--webroot-path=${str(a.webroot)}`, a.webroot !== true)];
  }
  if (!a.dns_plugin) return ['--authenticator=standalone'];
  const plugin = `dns-${a.dns_plugin}`;
  return [
    `--authenticator=${plugin}`,
    ...option(`--${plugin}-credentials`, a.dns_plugin_credentials),
    ...option(`--${plugin}-propagation-seconds`, a.dns_plugin_propagate_seconds),
  ];
}

export function runCertbot(ctx: Context, a: CertArgs, isRenewal: boolean): Promise<ToolResult> {
  return tryTool(ctx, [
    PROGRAMS.find((program) => which(program)) ?? 'certbot',
    ...['certonly', '--non-interactive', '--agree-tos', '--expand', '--cert-name', a.certname ?? a.name],
    ...[a.name, ...a.aliases].flatMap((domain) => ['--domains', domain]),
    ...flag('--force-renewal', isRenewal),
    ...option('--server', a.server),
    ...flag('--test-cert', a.test_cert),
    ...option('--email', a.email),
    // Since version 2, certbot makes an EC key unless it is told otherwise, whatever the size.
    ...(a.keysize ? ['--key-type=rsa', `--rsa-key-size=${a.keysize}`] : []),
    ...option('--preferred-challenges', a.preferred_challenges),
    ...option('--http-01-port', a.http_01_port),
    ...option('--http-01-address', a.http_01_address),
    ...challengeOptions(a),
  ]);
}
