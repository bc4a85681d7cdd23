import type { KeyObject } from 'node:crypto';
import { CommandError, isExplained, messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { compileGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { type Certificate, certificateIn, certificatePem, loadCertificate } from './certificates.js';
import { encode } from './der.js';
import { NAME_FIELDS } from './distinguished-names.js';
import { type Draft, draftCertificate, issue, requireSigningKey } from './issue.js';
import { loadPrivateKey, parsePublicKey, publicInfo } from './keys.js';
import { withCurrentNames } from './params.js';
import { inlineBytes, sourceBytes } from './pem.js';
import { parseRequest } from './requests.js';

const POLICIES = 'x509_signing_policies';
const REPLY_SECONDS = 60;
const SECRETS = ['signing_private_key', 'signing_private_key_passphrase', 'private_key', 'private_key_passphrase'];
/** These name files of the CA minion, so only its own policy may set them. */
const POLICY_ONLY = ['signing_private_key', 'signing_cert', 'private_key', 'copypath'];

export const signerParams = {
  ca_server: p.str('The minion that signs it, if not this one').optional(),
  signing_policy: p
    .str("One of the signer's x509_signing_policies, whose settings override those given here")
    .optional(),
};

type SignerChoice = Args<typeof signerParams>;

function without(settings: Dict, names: readonly string[]): Dict {
  return new Dict([...settings].filter(([name]) => !names.includes(str(name))));
}

/** Pillar comes before the config. A policy that is not defined is empty. */
async function ownPolicy(ctx: Context, name: string): Promise<Dict> {
  const inPillar = mappingOf(ctx.pillar.get(POLICIES)).get(name);
  const policy = truthy(inPillar) ? inPillar : mappingOf(await ctx.call('config.get', [POLICIES])).get(name);
  return withCurrentNames(new Dict((sequenceOf(policy) ?? [policy]).flatMap((part) => [...mappingOf(part)])));
}

/** The policy wins. A subject that both give as a list, or both as a mapping, is joined. */
function underPolicy(order: Dict, policy: Dict): Dict {
  const [asked, fixed] = [order.get('subject'), policy.get('subject')];
  const fixesField = Object.keys(NAME_FIELDS).some((field) => policy.has(field));
  const merged = without(order, fixesField ? ['subject'] : []).update(policy);
  if (fixesField) return merged;
  if (asked instanceof Dict && fixed instanceof Dict) merged.set('subject', new Dict(asked).update(fixed));
  if (Array.isArray(asked) && Array.isArray(fixed)) merged.set('subject', [...fixed, ...asked]);
  return merged;
}

async function askCa(ctx: Context, { ca_server, signing_policy }: SignerChoice, order: Dict | null): Promise<Value> {
  if (signing_policy === null) {
    throw new CommandError('signing_policy must be specified to request a certificate from a remote ca_server');
  }
  const options = dict({ arg: [signing_policy, order ?? dict(), order === null], timeout: REPLY_SECONDS });
  const [reply] = mappingOf(
    await ctx.call('publish.publish', [ca_server, 'x509.sign_remote_certificate'], options),
  ).values();
  if (reply === undefined) {
    throw new CommandError(
      'ca_server did not respond. Salt master must permit peers to call the sign_remote_certificate function.',
    );
  }
  if (!(reply instanceof Dict && reply.has('data'))) {
    throw new CommandError(`Received invalid return value from ca_server: ${str(reply)}`);
  }
  const errors = sequenceOf(reply.get('errors')) ?? [];
  if (errors.length > 0) throw new CommandError(['ca_server reported errors:', ...errors.map(str)].join('\n'));
  return reply.get('data') ?? null;
}

function remotePolicies(): Map<string, Dict> {
  return new Map();
}

/** A CA minion is asked once in a job, and leaves its key out. */
export async function signingPolicy(ctx: Context, choice: SignerChoice): Promise<Dict> {
  const { ca_server, signing_policy } = choice;
  if (!ca_server) return signing_policy === null ? dict() : ownPolicy(ctx, signing_policy);
  const [known, key] = [ctx.memo.of(remotePolicies), JSON.stringify([ca_server, signing_policy])];
  const policy = known.get(key) ?? withCurrentNames(mappingOf(await askCa(ctx, choice, null)));
  const certificate = policy.get('signing_cert');
  if (certificate) policy.set('signing_cert', certificatePem(certificateIn(inlineBytes(certificate)).bytes).toString());
  known.set(key, policy);
  return new Dict(policy);
}

/** The certificate that the signer would make of this order. */
export async function draftFor(ctx: Context, choice: SignerChoice, order: Dict): Promise<Draft> {
  const policy = await signingPolicy(ctx, choice);
  if (choice.signing_policy !== null && policy.size === 0) {
    throw new CommandError(`The signing policy '${choice.signing_policy}' is not defined in ${POLICIES}.`);
  }
  const merged = underPolicy(order, policy);
  if (choice.ca_server) merged.delete('signing_private_key');
  else requireSigningKey(merged);
  return draftCertificate(merged, (warning) => ctx.log.warn(warning));
}

interface Signing {
  /** The subject's private key, if the order names it. */
  readonly privateKey: KeyObject | undefined;
  readonly sign: () => Promise<Certificate>;
}

/** Reads what the order names. A CA minion is sent only the public half of a key. */
export async function prepareSigning(ctx: Context, choice: SignerChoice, order: Dict): Promise<Signing> {
  if (!choice.ca_server) {
    const draft = await draftFor(ctx, choice, order);
    return { privateKey: draft.privateKey, sign: () => issue(draft) };
  }
  const [ownKey, secret, publicKey, csr] = ['private_key', 'private_key_passphrase', 'public_key', 'csr'].map((name) =>
    order.get(name),
  );
  const privateKey = ownKey ? loadPrivateKey(ownKey, secret ? str(secret) : null) : undefined;
  const key = privateKey ?? (publicKey ? parsePublicKey(sourceBytes(publicKey)) : undefined);
  const sent = without(order, SECRETS);
  if (key) sent.set('public_key', encode(publicInfo(key)));
  if (csr) sent.set('csr', parseRequest(sourceBytes(csr)).bytes);
  return { privateKey, sign: async () => certificateIn(inlineBytes(await askCa(ctx, choice, sent))) };
}

/** Only the master can match by grains or pillar, as this minion has no other's. */
async function isAmong(ctx: Context, minions: Value, id: string): Promise<boolean> {
  if (typeof minions !== 'string')
    throw new CommandError("The signing policy's minions must be one glob or compound target.");
  if (!minions.includes('@')) return compileGlob(minions)(id);
  const answer = mappingOf(await ctx.call('publish.runner', ['match.compound_matches'], dict({ arg: [minions, id] })));
  if (answer.has('res')) return answer.get('res') === id;
  throw new CommandError(
    'Could not check minion match for compound expression. Is this minion allowed to run `match.compound_matches` on the master?',
  );
}

async function policyForPeer(ctx: Context, name: string): Promise<Dict> {
  const policy = await ownPolicy(ctx, name);
  if (policy.size === 0) throw new CommandError('signing_policy must be specified and defined on signing minion');
  // The master puts the asker's ID in the job, where no argument can reach.
  const [minions, id] = [policy.get('minions'), ctx.job.published.get('__pub_id')];
  if (minions === undefined) return policy;
  if (typeof id !== 'string') throw new CommandError('minion sending this request could not be identified');
  if (!(await isAmong(ctx, minions, id)))
    throw new CommandError('minion not permitted to use specified signing policy');
  return without(policy, ['minions']);
}

async function signForPeer(ctx: Context, policy: Dict, asked: Dict): Promise<Buffer> {
  const order = withCurrentNames(asked);
  const refused = POLICY_ONLY.find((name) => truthy(order.get(name)) && !policy.has(name));
  if (refused) throw new CommandError(`Only the signing policy may set ${refused}.`);
  for (const name of ['public_key', 'csr']) {
    const given = order.get(name);
    if (given) order.set(name, inlineBytes(given));
  }
  const merged = underPolicy(order, policy);
  requireSigningKey(merged);
  return (await issue(draftCertificate(merged, (warning) => ctx.log.warn(warning)))).bytes;
}

/** The CA minion's side. `order` is null when the other minion only wants to see the policy. */
export async function answerPeer(ctx: Context, name: string, order: Dict | null): Promise<Dict> {
  try {
    const policy = await policyForPeer(ctx, name);
    if (order) return dict({ data: await signForPeer(ctx, policy, order), errors: [] });
    const [shown, certificate] = [without(policy, SECRETS), policy.get('signing_cert')];
    return dict({
      data: certificate ? shown.set('signing_cert', loadCertificate(certificate).bytes) : shown,
      errors: [],
    });
  } catch (error) {
    if (!isExplained(error)) throw error;
    return dict({ data: null, errors: [messageOf(error)] });
  }
}
