apiVersion: v2
name: nested
description: CRDs in subcharts, one two levels down and one switched off
version: 1.0.0
dependencies:
  - {name: middle, version: 1.0.0}
  - {name: spare, version: 1.0.0, condition: spare.enabled}
