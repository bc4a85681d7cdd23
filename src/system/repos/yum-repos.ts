import { ArgumentError, CommandError } from '../../core/errors.js';
import { runTool } from '../command/tool.js';
import { which } from '../which.js';
import { repoFileStore } from './repo-files.js';
import { isEnabled, type RemovalRequest, type RepoChange, type RepoStore } from './store.js';

const files = repoFileStore({
  program: 'dnf',
  folder: '/etc/yum.repos.d',
  validId: /^[\w.:-]+$/,
  idRule: 'has only letters, digits and `-_.:`',
});

/** The project that the `copr` argument or a name such as `copr:owner/project` gives. */
function coprOf(repo: string, { copr }: RemovalRequest): string | undefined {
  const project = (copr ?? /^copr:[^:]*$/.exec(repo)?.[0])?.replace(/^copr:/, '');
  if (project === undefined || /^@?\w[\w.-]*\/[\w.:-]+$/.test(project)) return project;
  throw new ArgumentError(`A Copr project has the form owner/project, not '${project}'`);
}

function idOf(repo: string, request: RemovalRequest): string {
  const project = coprOf(repo, request)?.replace(/^@/, 'group_').replace('/', ':');
  return project === undefined ? repo : `copr:copr.fedorainfracloud.org:${project}`;
}

export const yumRepos: RepoStore = {
  list: files.list,
  find: (ctx, repo, request) => files.find(ctx, idOf(repo, request), request),
  planRemoval: (ctx, repo, request) => files.planRemoval(ctx, idOf(repo, request), request),
  planChange(ctx, repo, request): RepoChange | undefined {
    const [id, project] = [idOf(repo, request), coprOf(repo, request)];
    if (project === undefined || files.find(ctx, id, request)) return files.planChange(ctx, id, request);
    // Settings that contradict each other must fail before anything is enabled.
    isEnabled(request);
    return {
      differences: undefined,
      async write(): Promise<void> {
        // The plugin knows which of the project's builds suits this machine.
        await runTool(ctx, [!which('dnf') && which('yum') ? 'yum' : 'dnf', '--assumeyes', 'copr', 'enable', project]);
        if (!files.find(ctx, id, request)) throw new CommandError(`The copr plugin did not add the repository ${id}`);
        await files.planChange(ctx, id, request)?.write();
      },
    };
  },
};
