{{ salt['pillar.get']('banner_file', '/etc/banner') }}:
  banner.shown:
    - text: This is {{ salt['site.label']('ams') }}
