---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: handover-killed
  creationTimestamp: "2026-12-29T06:18:52Z"
  labels:
    app.kubernetes.io/instance: rel
    app.kubernetes.io/managed-by: Helm
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          f:app.kubernetes.io/instance: {}
          f:app.kubernetes.io/managed-by: {}
      f:rules: {}
    manager: helm
    operation: Apply
    time: "2026-12-29T06:18:52Z"
  name: handover-killed.test
  uid: 90873bb3-88fd-4fdd-9a49-3fa9052ff6cb
rules:
- apiGroups:
  - handover-killed.test
  resources:
  - widgets
  verbs:
  - get
