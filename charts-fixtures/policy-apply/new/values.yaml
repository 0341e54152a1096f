spare:
  enabled: false
