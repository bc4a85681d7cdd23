site:
  file.managed:
    - name: {{ grains.demo_disk }}/etc/site.conf
    - source: salt://web/site.conf.j2
    - template: jinja
    - require:
      - file: motd

reload:
  cmd.run:
    - name: echo reloaded
    - onchanges:
      - file: site
