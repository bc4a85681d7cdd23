import { CommandError } from '../../core/errors.js';
import type { LookupContext } from '../../plugin/context.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { vaultSession } from './access.js';
import { hasStatus, part, undefinedIfAbsent, VaultError } from './server.js';
import type { VaultSession } from './session.js';

type Section = 'data' | 'metadata' | 'delete' | 'destroy';

/** One path of a key-value store. Version 2 of the store keeps versions, and has a section for each kind of request. */
export class Secret {
  private constructor(
    private readonly session: VaultSession,
    private readonly path: string,
    /** The mount, with its last slash, if it keeps versions. */
    private readonly versioned: string | undefined,
  ) {}

  static async at(ctx: LookupContext, given: string): Promise<Secret> {
    const session = vaultSession(ctx);
    const path = `${given.split('/').filter(Boolean).join('/')}/`;
    const known = (): [string, boolean] | undefined => [...session.mounts].find(([mount]) => path.startsWith(mount));
    if (!known()) {
      const mount = part(await session.send({ method: 'GET', path: `sys/internal/ui/mounts/${path}` }), 'data');
      session.mounts.set(
        str(mount.get('path') ?? path),
        mount.get('type') === 'kv' && traverse(mount, 'options:version') === '2',
      );
    }
    const [mount, hasVersions] = known() ?? [];
    return new Secret(session, path, hasVersions ? mount : undefined);
  }

  async read({ version = 0, withMetadata = false } = {}): Promise<Dict> {
    if (version !== 0) this.#needVersions();
    // A mount by itself is no secret, and Vault would call the path unsupported.
    if (this.session.mounts.has(this.path)) throw new VaultError(404, '');
    const answer = part(await this.#send('GET', 'data', version === 0 ? undefined : dict({ version })), 'data');
    return this.versioned && !withMetadata ? part(answer, 'data') : answer;
  }

  async metadata(): Promise<Dict> {
    this.#needVersions();
    return part(await this.#send('GET', 'metadata'), 'data');
  }

  async list(): Promise<Value[]> {
    return [...(sequenceOf(part(await this.#send('LIST', 'metadata'), 'data').get('keys')) ?? [])];
  }

  /** Gives the new version's metadata, or True. With `cas` it fails unless that is the current version. */
  async write(data: Dict, cas?: Value): Promise<Value> {
    const options = cas === undefined ? undefined : dict({ cas });
    return (await this.#send('POST', 'data', this.versioned ? dict({ data, options }) : data)).get('data') ?? true;
  }

  /** Changes some keys of a secret that exists. None removes a key. */
  async patch(changes: Dict): Promise<Value> {
    if (!this.versioned) return this.write(patched(await this.read(), changes));
    try {
      return part(await this.#send('PATCH', 'data', dict({ data: changes })), 'data');
    } catch (error) {
      // A policy may allow reading and writing without the `patch` capability.
      if (!hasStatus(error, 403, 405)) throw error;
    }
    const current = await this.read({ withMetadata: true });
    return this.write(patched(part(current, 'data'), changes), part(current, 'metadata').get('version'));
  }

  /** Deletes or destroys these versions, or all, or else the latest. Only a deleted one can be brought back. */
  async remove(how: 'delete' | 'destroy', given: readonly number[], all: boolean): Promise<void> {
    if (given.length > 0) this.#needVersions();
    if (!this.versioned || (how === 'delete' && given.length === 0 && !all))
      return void (await this.#send('DELETE', 'data'));
    const versions = all || given.length === 0 ? await this.#versions(all) : [...given];
    if (truthy(versions)) await this.#send('POST', how, dict({ versions }));
  }

  /** Removes every version, and the metadata. */
  async wipe(): Promise<void> {
    await this.#send('DELETE', 'metadata');
  }

  async #versions(all: boolean): Promise<number[]> {
    const metadata = await this.metadata().catch(undefinedIfAbsent);
    const versions = metadata ? Array.from(part(metadata, 'versions').keys(), Number).sort((a, b) => a - b) : [];
    return all ? versions : versions.slice(-1);
  }

  #needVersions(): void {
    if (!this.versioned) throw new CommandError('VaultInvocationError: Versioning support requires KV v2.');
  }

  #send(method: string, section: Section, payload?: Dict): Promise<Dict> {
    const { versioned, path } = this;
    // As in saltext.vault, a path may name the section already.
    const named = section === 'data' ? /^(data|metadata)\// : new RegExp(`^(data|${section})/`);
    const full = versioned ? `${versioned}${section}/${path.slice(versioned.length).replace(named, '')}` : path;
    return this.session.send({ method, path: full, payload });
  }
}

/** JSON's merge patch, which Vault itself applies where it can. */
function patched(current: Value | undefined, changes: Dict): Dict {
  const result = new Dict(current instanceof Dict ? current : []);
  for (const [key, value] of changes) {
    if (value === null) result.delete(key);
    else result.set(key, value instanceof Dict ? patched(result.get(key), value) : value);
  }
  return result;
}
