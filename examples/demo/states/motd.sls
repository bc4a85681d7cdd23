{# Each demo minion has a folder that stands in for its disk. #}
motd:
  file.managed:
    - name: {{ grains.demo_disk }}/etc/motd
    - makedirs: True
    - contents: {{ grains.id }} is a {{ grains.role }} server of {{ pillar.owner }}.
