queue:
  enabled: true
