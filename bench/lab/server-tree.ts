import { readFileSync } from 'node:fs';

const APPS = 12;
const TEMPLATES = 5;
export const STATE_COUNT = APPS * (TEMPLATES + 9);
export const ASSET_COUNT = 300;

const MAP = `{% import_yaml tpldir ~ '/defaults.yaml' as defaults %}
{% do salt['defaults.merge'](defaults, salt['grains.filter_by']({'default': {'mode': '0640'}})) %}
{% set app = salt['pillar.get'](tpldir, defaults, merge=True) %}`;

const INIT = `{% from tpldir ~ '/map.jinja' import app %}
{% set home = grains.out ~ '/' ~ tpldir %}
{{ tpldir }}:
  pkg.installed: [pkgs: [bash, coreutils, grep, sed]]
  group.present: [name: {{ app.group }}]
  user.present: [name: {{ app.user }}, createhome: False, require: [group: {{ tpldir }}]]
  host.present: [name: {{ tpldir }}.example, ip: 192.0.2.1]
  file.directory: [name: {{ home }}, mode: '0750']
{% for n in range(${TEMPLATES}) %}
{{ home }}/{{ n }}.ini:
  file.managed:
    - source: ['salt://{{ tpldir }}/hosts/{{ grains.id }}.ini', 'salt://{{ tpldir }}/{{ n }}.ini']
    - template: jinja
    - mode: '{{ app.mode }}'
    - context: {options: {{ app.options | json }}}
{% endfor %}
{{ home }}/licence: {file.managed: [source: 'salt://{{ tpldir }}/licence']}
enable {{ tpldir }}:
  file.replace: [name: {{ grains.out }}/settings, pattern: '^{{ tpldir }}:.*', repl: '{{ tpldir }}: 1', append_if_not_found: True]
set up {{ tpldir }}:
  cmd.run: [name: touch {{ home }}/ready, unless: test -f {{ home }}/ready]
restart {{ tpldir }}:
  cmd.run: [name: 'true', onchanges: [file: '{{ home }}/*']]`;

/**
 * Formulas with maps, imports, lists of sources, packages and accounts. They write only under the grain `out`, as they
 * name packages and accounts that the machine already has.
 */
export function serverTree() {
  const [users, groups] = ['passwd', 'group'].map((name) => readFileSync(`/etc/${name}`, 'utf8').match(/^\w+(?=:)/gm));
  const apps = Array.from({ length: APPS }, (_, n) => `app${n}`);
  const files: Record<string, string> = { 'top.sls': `base: {'*': [${apps}]}` };
  const options = Array.from({ length: 30 }, (_, n) => `\n  option${n}: ${n}`).join('');
  for (const [at, app] of apps.entries()) {
    files[`${app}/init.sls`] = INIT;
    files[`${app}/map.jinja`] = MAP;
    files[`${app}/defaults.yaml`] =
      `user: ${users?.[at] ?? 'root'}\ngroup: ${groups?.[at] ?? 'root'}\noptions:${options}`;
    files[`${app}/licence`] = `${app}\n`.repeat(400);
    for (let n = 0; n < TEMPLATES; n++) {
      files[`${app}/${n}.ini`] =
        `[part${n}]\n{% for name, value in options | dictsort %}{{ name }}={{ value }}\n{% endfor %}`;
    }
  }
  for (let n = 0; n < ASSET_COUNT; n++) files[`assets/${n % 15}/${n}.js`] = `use(${n});\n`.repeat(200);
  return files;
}
