---
apiVersion: v1
data:
  host: cmVsLm1vdmUta2lsbGVkLnN2Yw==
  password: ajA0Qjd1cDVHWlJiMHlKNmxUc05wQlhM
kind: Secret
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: move-killed
  creationTimestamp: "2026-12-29T06:19:14Z"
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
    time: "2026-12-29T06:19:14Z"
  name: rel
  namespace: move-killed
  uid: 424ccdf5-1030-4e96-8bd0-f77424e088e1
type: Opaque
