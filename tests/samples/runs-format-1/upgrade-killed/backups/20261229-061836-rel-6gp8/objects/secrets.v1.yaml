---
apiVersion: v1
data:
  password: bTRPZmt3T1hucGpVNFcwb3FlSGs3d3F3
kind: Secret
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
    time: "2026-12-29T06:18:33Z"
  name: credentials
  namespace: upgrade-killed
  uid: ca122009-6c13-4375-a028-170c6dbc5119
type: Opaque
