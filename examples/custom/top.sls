base:
  '*':
    - banner
