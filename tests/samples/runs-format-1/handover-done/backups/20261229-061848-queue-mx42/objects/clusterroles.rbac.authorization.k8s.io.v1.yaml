---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: handover-done
  creationTimestamp: "2026-12-29T06:18:45Z"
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
    time: "2026-12-29T06:18:45Z"
  name: handover-done.test
  uid: af9b6c7c-642e-423c-a03e-b8540a42809b
rules:
- apiGroups:
  - handover-done.test
  resources:
  - widgets
  verbs:
  - get
