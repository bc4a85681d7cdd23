{% set root = pillar.get('shop_root', '/srv/shop') %}
{% set folder = root ~ '/releases/' ~ pillar['release'] %}

release files:
  file.recurse:
    - name: {{ folder | json }}
    - source: {{ ('salt://shop/releases/' ~ pillar['release']) | json }}

current release:
  file.symlink:
    - name: {{ root }}/current
    - target: {{ folder | json }}
    - require:
      - release files

health check:
  cmd.run:
    - name: sh current/health.sh
    - cwd: {{ root }}
    - require:
      - current release
