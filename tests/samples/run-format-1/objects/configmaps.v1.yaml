---
apiVersion: v1
data:
  mode: old
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: default
  creationTimestamp: "2026-12-25T11:45:18Z"
  labels:
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:mode: {}
      f:metadata:
        f:annotations:
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          f:app.kubernetes.io/managed-by: {}
    manager: helm
    operation: Apply
    time: "2026-12-25T11:45:18Z"
  name: legacy
  namespace: default
  uid: 343e9ba5-dcfb-4c13-be7f-e08291ac603c
---
apiVersion: v1
data:
  logLevel: info
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: default
  creationTimestamp: "2026-12-25T11:45:18Z"
  labels:
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:logLevel: {}
      f:metadata:
        f:annotations:
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          f:app.kubernetes.io/managed-by: {}
    manager: helm
    operation: Apply
    time: "2026-12-25T11:45:18Z"
  name: settings
  namespace: default
  uid: 95bb7f42-e2b0-4524-bbca-b561eb867e75
