format: 1
releases:
  - name: base
    namespace: system
    chart: base
    repo: https://charts.example.invalid
    plainHttp: false
    version: 1.15.x
    step: minor
    crds: {policy: chart, values: {installCRDs: true}, groups: [example.io], migrateStorage: true}
  - name: web
    chart: ./charts/web
    maxSkew: minor
    needs: [base]
    install: true
    timeout: 10m
    requires: [{release: system/base, version: ">=1.15"}, {kubernetes: ">=1.30"}]
    healthGate: strict
    valuesFiles: [web.yaml]
    values: {replicas: 2}
    renameValues: {image.name: image.repository}
    unsetValues: [image.tag]
    allow: [version-downgrade]
