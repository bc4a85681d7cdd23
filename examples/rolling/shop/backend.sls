# The load balancer serves from each server that has a file in this folder.
{% set path = pillar.get('shop_root', '/srv/shop') ~ '/backends/' ~ pillar['server'] %}

backend:
{% if pillar['in_service'] %}
  file.managed:
    - contents: {{ ('server ' ~ pillar['server']) | json }}
    - makedirs: True
{% else %}
  file.absent:
{% endif %}
    - name: {{ path | json }}
