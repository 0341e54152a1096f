---
apiVersion: v1
data:
  mode: old
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: upgrade-done
  creationTimestamp: "2026-12-29T06:18:25Z"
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
    time: "2026-12-29T06:18:25Z"
  name: legacy
  namespace: upgrade-done
  uid: 26a7179e-fc7a-4f2a-a5cd-55635d264073
---
apiVersion: v1
data:
  logLevel: info
kind: ConfigMap
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: upgrade-done
  creationTimestamp: "2026-12-29T06:18:25Z"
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
    time: "2026-12-29T06:18:25Z"
  name: settings
  namespace: upgrade-done
  uid: 30d3ec55-d0fd-4d17-93d2-fee8c984fac0
