# `helm plugin install` of this folder gives `helm chartup …`, in Helm 3 and Helm 4.
name: chartup
version: 0.1.0
usage: upgrade releases without losing data
description: Plans, backs up, upgrades with CRDs, and rolls back on failure. See `helm chartup help`.
platformCommand:
  - command: chartup
platformHooks:
  install:
    - command: sh
      args: [-c, 'command -v chartup || cargo install --locked --path "$HELM_PLUGIN_DIR"']
