// The functions that run the `docker` program, as Salt's do: it knows the credential stores, and a shell can pipe it.
import { quoteWord } from '../../core/shell-words.js';
import { type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { tryTool } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { dockerFunction, type Engine, textAt, valueAt } from './engine.js';
import { withRetcode } from './images.js';
import { strings } from './options.js';

const PATH = 'PATH=/bin:/usr/bin:/sbin:/usr/sbin:/opt/bin:/usr/local/bin:/usr/local/sbin';
const LOGIN_TIMEOUT_MS = 120_000;

async function engineVariable(engine: Engine): Promise<Record<string, string>> {
  const url = await engine.url();
  return url ? { DOCKER_HOST: url.replace(/^(http\+)?unix:\/*/, 'unix:///').replace(/^http:/, 'tcp:') } : {};
}

const runParams = {
  name: p.str("The container's name or ID"),
  cmd: p.str("The command. The minion's shell reads it, so pipes and redirections are outside the container"),
  exec_driver: p.oneOf('How to enter the container', ['docker-exec']).optional(),
  stdin: p.str('Text for standard input').optional(),
  python_shell: p.bool("Pass the command to the minion's shell").default(true),
  output_loglevel: p.any('`quiet` leaves the command out of the log').default('debug'),
  use_vt: p.ignored('Output is captured through pipes, not a terminal.', false),
  ignore_retcode: p.bool('Do not fail the job when the command fails').default(false),
  keep_env: p.any("True keeps the container's variables; a list names variables of the minion to pass").default(null),
};

function runFunction(summary: string, through: 'cmd.run' | 'cmd.run_all', part?: string): FunctionSpec {
  return dockerFunction(summary, runParams, async (engine, a) => {
    const kept = typeof a.keep_env === 'boolean' ? [] : strings(a.keep_env);
    const variables = kept.filter((name) => name in process.env).map((name) => `${name}=${process.env[name]}`);
    const environment = a.keep_env === true ? [] : ['env', '-i', PATH, ...variables];
    const words = ['docker', 'exec', ...(a.stdin ? ['-i'] : []), '--', a.name, ...environment];
    const { stdin, python_shell, ignore_retcode } = a;
    const kwargs = dict({
      stdin,
      python_shell,
      // The log would have the values of the minion's variables.
      output_loglevel: variables.length > 0 ? 'quiet' : a.output_loglevel,
      ignore_retcode,
      env: dict(await engineVariable(engine)),
    });
    const { value, retcode } = await engine.ctx.invoke(through, [`${words.map(quoteWord).join(' ')} ${a.cmd}`], kwargs);
    return new Outcome(part ? valueAt(value, part) : value, retcode);
  });
}

function registryFunction(summary: string, action: 'login' | 'logout'): FunctionSpec {
  const params = { registries: p.rest('The registries; by default all those of `docker-registries`') };
  return dockerFunction(summary, params, async (engine, a) => {
    const { ctx } = engine;
    const others = await ctx.call('config.option', ['*-docker-registries'], dict({ wildcard: true }));
    const known = new Dict(mappingOf(await ctx.call('config.get', ['docker-registries'])));
    for (const more of mappingOf(others).values()) known.update(mappingOf(more));
    const [results, errors] = [new Dict(), [] as Value[]];
    for (const registry of (a.registries.length > 0 ? a.registries : [...known.keys()]).map(str)) {
      const entry = known.get(registry);
      const missing = ['username', 'password'].find((key) => action === 'login' && !textAt(entry, key));
      if (entry === undefined) errors.push(`No match found for registry '${registry}'`);
      else if (missing) errors.push(`Missing '${missing}' for registry '${registry}'`);
      else {
        const user = action === 'login' ? [`--username=${textAt(entry, 'username')}`, '--password-stdin'] : [];
        const words = ['docker', action, ...user, ...(registry.toLowerCase() === 'hub' ? [] : ['--', registry])];
        const options = {
          stdin: textAt(entry, 'password'),
          env: await engineVariable(engine),
          timeoutMs: LOGIN_TIMEOUT_MS,
        };
        const { retcode, stdout, stderr } = await tryTool(ctx, words, options);
        results.set(registry, retcode === 0);
        if (retcode !== 0) errors.push(stderr || stdout);
      }
    }
    return withRetcode(dict({ retcode: Number(errors.length > 0), Errors: errors, Results: results }));
  });
}

export const commandFunctions: FunctionTable = {
  run: runFunction('Run a command in a container, and give its output.', 'cmd.run'),
  run_all: runFunction('Run a command in a container, and give its status and both outputs.', 'cmd.run_all'),
  run_stdout: runFunction('Run a command in a container, and give its standard output.', 'cmd.run_all', 'stdout'),
  run_stderr: runFunction('Run a command in a container, and give its standard error.', 'cmd.run_all', 'stderr'),
  retcode: runFunction('Run a command in a container, and give its exit status.', 'cmd.run_all', 'retcode'),
  login: registryFunction('Log in to registries, with the credentials of `docker-registries`.', 'login'),
  logout: registryFunction('Log out of registries.', 'logout'),
};
