import { moduleOf } from '../../plugin/catalog.js';
import type { Context } from '../../plugin/context.js';
import type { StateSite, StateSpec } from '../../plugin/state.js';

/**
 * Each state module lists the execution functions that Salt's states call and ours do not, mostly because they plan
 * from the machine's own files. A tree that replaces one is told that its version is not used.
 */
const BYPASSED: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  archive: { archive: 'cmd_unzip is_encrypted list unrar unzip' },
  beacon: { beacons: 'add delete disable_beacon enable_beacon list modify save' },
  cmd: { cmd: 'run_all script' },
  cron: { cron: 'list_tab raw_cron rm_env rm_job rm_special set_env set_job set_special write_cron_file_verbose' },
  debconf: { debconf: 'show' },
  file: {
    file:
      'append apply_template_on_contents blockreplace check_managed_changes check_perms comment_line copy get_managed ' +
      'get_source_sum line link makedirs makedirs_perms manage_file mkdir mknod move patch prepend remove replace rmdir ' +
      'search source_list stats symlink touch',
  },
  git: {
    git:
      'branch checkout config_get config_get_regexp config_set config_unset current_branch describe diff ' +
      'discard_local_changes fetch init is_worktree list_branches list_tags ls_remote merge merge_base remote_refs ' +
      'remote_set remotes reset rev_parse revision status submodule symbolic_ref tag',
  },
  host: { hosts: 'add_host get_alias has_pair list_hosts rm_host set_comment set_host' },
  ini: { ini: 'get_ini get_option get_section remove_option remove_section set_option' },
  mount: { mount: 'active fstab mount remount rm_fstab set_fstab swapon swaps umount' },
  pip: { pip: 'list list_all_versions' },
  schedule: { schedule: 'add build_schedule_item delete disable_job enable_job list modify' },
  ssh_auth: {
    ssh: 'auth_keys check_key check_key_file rm_auth_key rm_auth_key_from_file set_auth_key set_auth_key_from_file',
  },
  ssh_known_hosts: { ssh: 'check_known_host get_known_host_entries rm_known_host set_known_host' },
  sysctl: { sysctl: 'get show' },
  virtualenv: { pip: 'freeze' },
};

/** The functions are given by their dotted names. */
export function functionsBypassedBy(stateModule: string): string[] {
  const modules = Object.hasOwn(BYPASSED, stateModule) ? BYPASSED[stateModule] : undefined;
  return Object.entries(modules ?? {}).flatMap(([module, names]) => names.split(' ').map((one) => `${module}.${one}`));
}

/** What the built-in states would say of a tree that defines these functions. */
export function bypassWarnings(defined: readonly string[]): string[] {
  return Object.keys(BYPASSED).flatMap((stateModule) => {
    const own = functionsBypassedBy(stateModule).filter((name) => defined.includes(name));
    return own.length > 0 ? [bypassWarning(stateModule, own)] : [];
  });
}

function bypassWarning(stateModule: string, functions: readonly string[]): string {
  return `The ${stateModule} states do not call the tree's own ${functions.join(', ')}, as Salt's do. Replace the state too.`;
}

/** A built-in state that warns of those of the tree's functions that it does not call. */
export function warningOfBypass(name: string, spec: StateSpec, candidates: readonly string[]): StateSpec {
  const check = async ({ catalog }: Context, { warn }: StateSite): Promise<void> => {
    const own: string[] = [];
    for (const candidate of candidates)
      if ((await catalog.providers.ownFunctions(moduleOf(candidate))).has(candidate)) own.push(candidate);
    if (own.length > 0) warn(bypassWarning(moduleOf(name), own));
  };
  return { ...spec, plan: (kwargs, ctx, site) => check(ctx, site).then(() => spec.plan(kwargs, ctx, site)) };
}
