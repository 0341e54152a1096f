---
apiVersion: v1
data:
  host: cmVsLm1vdmUtZG9uZS5zdmM=
  password: eU1qWHNWVkwzYUxMVzU5VjN0UEV1Y1E1
kind: Secret
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: move-done
  creationTimestamp: "2026-12-29T06:19:02Z"
  labels:
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:host: {}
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
    time: "2026-12-29T06:19:02Z"
  name: rel
  namespace: move-done
  uid: 8f340bf8-c628-4739-8e22-7416168347ac
type: Opaque
