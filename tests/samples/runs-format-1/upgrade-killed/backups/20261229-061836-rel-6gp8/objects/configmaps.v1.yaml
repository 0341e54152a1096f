---
apiVersion: v1
data:
  mode: old
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: upgrade-killed
  creationTimestamp: "2026-12-29T06:18:33Z"
  labels:
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:mode: {}
      f:metadata:
        f:annotations:
          .: {}
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
    manager: helm
    operation: Update
    time: "2026-12-29T06:18:33Z"
  name: legacy
  namespace: upgrade-killed
  uid: ba93fdb3-1b7f-427a-a756-5ed5721ae512
---
apiVersion: v1
data:
  logLevel: info
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: upgrade-killed
  creationTimestamp: "2026-12-29T06:18:33Z"
  labels:
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:logLevel: {}
      f:metadata:
        f:annotations:
          .: {}
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
    manager: helm
    operation: Update
    time: "2026-12-29T06:18:33Z"
  name: settings
  namespace: upgrade-killed
  uid: 6371655b-5976-4afb-a7e5-5385485acd6d
