---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: handover-killed
  creationTimestamp: "2026-12-29T06:18:52Z"
  labels:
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
          f:app.kubernetes.io/managed-by: {}
      f:roleRef: {}
      f:subjects: {}
    manager: helm
    operation: Apply
    time: "2026-12-29T06:18:52Z"
  name: handover-killed.test
  namespace: kube-system
  uid: b908bbfb-07c2-4ded-a7df-c3f16c2ebcc6
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: handover-killed.test
subjects:
- kind: ServiceAccount
  name: default
  namespace: handover-killed
