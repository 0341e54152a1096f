---
apiVersion: v1
data:
  password: ZVA1NjMzakpBeDd1dGpIUFk5Z2tKeE5H
kind: Secret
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
        f:password: {}
      f:metadata:
        f:annotations:
          .: {}
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
      f:type: {}
    manager: helm
    operation: Update
    time: "2026-12-29T06:18:25Z"
  name: credentials
  namespace: upgrade-done
  uid: dd34e92f-12f4-4b8f-be92-41fd2ea3e78f
type: Opaque
