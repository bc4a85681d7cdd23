// What `docker login` and the operator have put in ~/.docker/config.json: registries' credentials, and proxies.
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { CommandError, undefinedIfMissing } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { mappingOf } from '../../plugin/perform.js';
import { toolFailure, tryTool } from '../../system/command/tool.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { type Engine, textAt, valueAt } from './engine.js';
import { textWithoutSecrets } from './secrets.js';

const HUB = 'https://index.docker.io/v1/';
const HELPER_TIMEOUT_MS = 60_000;

/** The parser's own message would quote the line, which may hold a password. */
function parseSecret(text: string, what: string): Value {
  try {
    return parseJson(text);
  } catch {
    throw new CommandError(`${what} is not valid JSON`);
  }
}

async function readConfig(): Promise<Value> {
  const path = join(process.env.DOCKER_CONFIG || join(homedir(), '.docker'), 'config.json');
  return parseSecret((await readFile(path, 'utf8').catch(undefinedIfMissing))?.trim() || '{}', path);
}

/** Makes the spellings of one registry equal. */
function serverOf(address: string): string {
  const [host = ''] = address.replace(/^https?:\/\//, '').split('/');
  return ['docker.io', 'index.docker.io'].includes(host) ? HUB : host;
}

async function credentials(ctx: Context, config: Value, server: string): Promise<Dict | undefined> {
  const entry = (section: string): Value | undefined =>
    [...mappingOf(valueAt(config, section))].find(([address]) => serverOf(str(address)) === server)?.[1];
  const helper = textAt(entry('credHelpers')) || textAt(config, 'credsStore');
  if (helper) {
    const program = `docker-credential-${helper}`;
    const answer = await tryTool(ctx, [program, 'get'], { stdin: server, timeoutMs: HELPER_TIMEOUT_MS });
    if (answer.retcode === 0) {
      const found = parseSecret(answer.stdout, `The output of ${program}`);
      const [username, password] = [textAt(found, 'Username'), textAt(found, 'Secret')];
      const proof = username === '<token>' ? { identitytoken: password } : { username, password };
      if (password) return dict({ ...proof, serveraddress: server });
    } else if (!answer.stdout.includes('credentials not found')) {
      throw new CommandError(textWithoutSecrets(toolFailure(program, answer).message));
    }
  }
  const stored = entry('auths');
  const identitytoken = textAt(stored, 'identitytoken');
  if (identitytoken) return dict({ identitytoken, serveraddress: server });
  const [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(textAt(stored, 'auth'), 'base64').toString()) ?? [];
  return username ? dict({ username, password, serveraddress: server }) : undefined;
}

/** The engine wants the URL alphabet, with the padding that Node's `base64url` leaves out. */
function encoded(value: Dict): string {
  return Buffer.from(dumpJson(value)).toString('base64').replaceAll('+', '-').replaceAll('/', '_');
}

/** The `X-Registry-Auth` header for pulling or pushing an image. */
export async function registryAuth(ctx: Context, image: string): Promise<string> {
  const host = /^([^/]*[.:][^/]*|localhost)\//.exec(image)?.[1];
  return encoded((await credentials(ctx, await readConfig(), serverOf(host ?? HUB))) ?? new Dict());
}

/** The `X-Registry-Config` header for a build, which may pull from any registry. */
export async function allRegistryAuth(ctx: Context): Promise<string> {
  const config = await readConfig();
  const all = new Dict();
  for (const address of ['auths', 'credHelpers'].flatMap((key) => [...mappingOf(valueAt(config, key)).keys()])) {
    const server = serverOf(str(address));
    const found = await credentials(ctx, config, server);
    if (found) all.set(server, found);
  }
  return encoded(all);
}

/** The variables that the `proxies` setting gives to containers and builds. */
export async function proxyVariables(engine: Engine): Promise<[string, string][]> {
  const proxies = valueAt(await readConfig(), 'proxies');
  const chosen = valueAt(proxies, (await engine.url()) ?? 'default') ?? valueAt(proxies, 'default');
  return ['http', 'https', 'ftp', 'no'].flatMap((kind) => {
    const value = textAt(chosen, `${kind}Proxy`);
    const names = value ? [`${kind}_proxy`, `${kind.toUpperCase()}_PROXY`] : [];
    return names.map((name): [string, string] => [name, value]);
  });
}
