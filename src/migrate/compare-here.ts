import { withSyncedModules } from '../builtin/state/apply.js';
import { isMasterless } from '../config/unused.js';
import { packagePath } from '../core/bundle.js';
import { ArgumentError, isExplained, messageOf } from '../core/errors.js';
import { runProgram } from '../core/process.js';
import type { Context } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import { pillarHider } from '../plugin/pillar-hider.js';
import { pack, unpack } from '../protocol/codec.js';
import { type InstalledSalt, installedSalt } from '../tree/extensions/salt/installed.js';
import { compile } from '../tree/state/compile.js';
import { CompileError } from '../tree/state/high.js';
import { loadSelection } from '../tree/state/load.js';
import { pillarFaults, setUp } from '../tree/state/setup.js';
import { SlsTree } from '../tree/state/sls-tree.js';
import { selectFromTop } from '../tree/state/top.js';
import { Dict, dict } from '../value/value.js';
import { showFinding } from './compare/findings.js';
import type { CompareRequest } from './compare/params.js';
import { renderTemplate, templatesOf } from './compare/templates.js';
import { findingsOf, lacking, type OurSide } from './compare-sides.js';
import { refusedArguments, usesOf } from './compare-uses.js';

const MOST_FINDINGS = 100;

/** Renders this minion's highstate under both products. Only what differs leaves the machine. */
export async function compareHere(request: CompareRequest & { python: string | null }, ctx: Context): Promise<Outcome> {
  if (request.python && ctx.command !== 'salt-call')
    throw new ArgumentError("'python' can be given only to salt-call.");
  const salt = await findSalt(request.python, ctx);
  const ours = await renderOurs(request, ctx);
  const theirs = salt && (await renderWithSalt(salt, request, ours, ctx));
  // The master keeps the grains of whoever last asked for pillar, and those should be the daemon's.
  if (salt && ctx.command !== 'salt-call') {
    const [saltenv = null, pillarenv = null] = [ctx.opts.get('saltenv'), ctx.opts.get('pillarenv')];
    await ctx.node.compilePillar({ grains: ctx.grains, saltenv, pillarenv });
  }
  const findings = findingsOf(ours, theirs);
  const more = findings.splice(MOST_FINDINGS).length;
  if (more > 0) findings.push({ kind: 'more', message: `${more} more are not listed.` });
  const hide = request.values ? undefined : pillarHider(ctx.pillar, ours.pillar, theirs?.get('pillar') ?? null);
  const report = dict({
    ready: findings.length === 0,
    states: ours.chunks.length,
    needs_salt: [...new Set(ours.uses.flatMap(({ name, servedBy }) => (servedBy === 'salt' ? name : [])))].sort(),
    findings: findings.map((finding) => showFinding(finding, hide)),
  });
  return new Outcome(report, Number(findings.length > 0));
}

async function findSalt(python: string | null, ctx: Context): Promise<InstalledSalt | undefined> {
  const opts = ctx.opts.with(dict({ salt_fallback: true, python_executable: python || undefined }));
  return installedSalt({ opts, log: ctx.log, signal: ctx.signal });
}

async function renderOurs(request: CompareRequest, base: Context): Promise<OurSide> {
  const lists = { chunks: [], errors: [], uses: [], refused: [], files: [] };
  const ours: OurSide = { ...lists, pillar: base.pillar, grains: base.grains, unreactive: new Set() };
  const limit = AbortSignal.timeout(request.render_timeout * 1000);
  try {
    const ctx = await compileHighstate(request, base.derive({ signal: AbortSignal.any([base.signal, limit]) }), ours);
    for (const chunk of ours.chunks) {
      const state = `${chunk.module}.${chunk.fun}`;
      const spec = await ctx.catalog.states.find(state);
      if (!spec?.planWatch) ours.unreactive.add(state);
      if (spec && !chunk.args.values.has('provider')) ours.refused.push(...refusedArguments(chunk, spec));
      ours.uses.push(...(await usesOf(chunk, ctx)));
      for (const file of await templatesOf(chunk, ctx)) ours.files.push([file, await renderTemplate(file, ctx)]);
      ctx.signal.throwIfAborted();
    }
  } catch (error) {
    base.signal.throwIfAborted();
    if (!limit.aborted && !isExplained(error)) throw error;
    const faults = error instanceof CompileError ? error.messages : [messageOf(error)];
    ours.errors = limit.aborted ? [tookTooLong(request)] : faults;
  }
  return ours;
}

/** Takes the steps of a highstate up to its first state, and returns the context that the states would get. */
async function compileHighstate(request: CompareRequest, base: Context, ours: OurSide): Promise<Context> {
  const first = await setUp(base, { ...request, pillar: null });
  ours.pillar = first.ctx.pillar;
  const faults = pillarFaults(first.ctx);
  if (faults.length > 0) throw new CompileError([faults.join(' ')]);
  const tree = new SlsTree(first.ctx);
  // Both products would give a misspelt environment no states, and so look identical.
  if (request.saltenv !== null && !(await tree.hasEnv(request.saltenv))) {
    throw new CompileError([`There is no environment '${request.saltenv}'.`]);
  }
  const selection = await selectFromTop(tree);
  const autoloads = selection.size > 0 && first.ctx.opts.get('autoload_dynamic_modules');
  const { ctx } = autoloads ? await withSyncedModules(first, [...selection.keys()]) : first;
  [ours.pillar, ours.grains] = [ctx.pillar, ctx.grains];
  const steps = await compile(await loadSelection(new SlsTree(ctx), selection), ctx);
  ours.chunks = steps.filter(({ trialOf }) => !trialOf).map(({ chunk }) => chunk);
  return ctx;
}

function tookTooLong({ render_timeout }: CompareRequest): string {
  return `Rendering took over ${render_timeout} seconds ('render_timeout').`;
}

/** Returns the answer of `python/render_with_salt.py`. */
async function renderWithSalt(
  salt: InstalledSalt,
  request: CompareRequest,
  ours: OurSide,
  ctx: Context,
): Promise<Dict> {
  const { opts, signal } = ctx;
  // These may come from the command line, and so not be in the config that Salt reads.
  const local = isMasterless(opts.data) ? ['file_roots', 'pillar_roots'] : undefined;
  const options = new Dict(['id', ...(local ?? [])].map((name) => [name, opts.data.get(name) ?? null]));
  const asked = dict({
    conf_file: opts.get('conf_file'),
    options: options.update(dict({ file_client: local && 'local' })),
    environments: dict({ saltenv: request.saltenv ?? undefined, pillarenv: request.pillarenv ?? undefined }),
    names: lacking(ours).map(({ kind, name }) => [kind, name]),
    files: ours.files.map(([{ call }]) => call),
  });
  const argv = [salt.python, '-B', packagePath('python/render_with_salt.py')];
  const ran = await runProgram(argv, { stdin: pack(asked), signal, timeoutMs: request.render_timeout * 1000 });
  const answer = ran.retcode === 0 && !ran.truncated && ran.stdout.length > 0 ? unpack(ran.stdout) : undefined;
  if (answer instanceof Dict) return answer;
  const cause = ran.truncated ? 'Its states are too large.' : ran.stderr.toString().trimEnd().split('\n').at(-1);
  return dict({ errors: [ran.timedOut ? tookTooLong(request) : `${salt.label} gave no result. ${cause}`] });
}
