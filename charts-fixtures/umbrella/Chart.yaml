apiVersion: v2
name: umbrella
description: Bundles the queue chart, which is to become a release of its own
version: 1.0.0
dependencies:
  - {name: queue, version: 1.0.0, condition: queue.enabled}
