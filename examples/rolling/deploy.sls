# salt-run state.orchestrate deploy pillar='{release: v2}'
{% set servers = salt['saltutil.runner']('cache.grains', tgt='web*') | sort %}

everyone answers:
  salt.function:
    - name: test.ping
    - tgt: web* or lb1
    - tgt_type: compound
    - failhard: True

{% for server in servers %}
{{ ('drain ' ~ server) | json }}:
  salt.state:
    - tgt: lb1
    - sls: shop.backend
    - pillar: {server: {{ server | json }}, in_service: False}
    - failhard: True

{{ ('upgrade ' ~ server) | json }}:
  salt.state:
    - tgt: [{{ server | json }}]
    - tgt_type: list
    - sls: shop.release
    - pillar: {release: {{ pillar['release'] | json }}}
    - failhard: True

{{ ('restore ' ~ server) | json }}:
  salt.state:
    - tgt: lb1
    - sls: shop.backend
    - pillar: {server: {{ server | json }}, in_service: True}
    - failhard: True
{% endfor %}
