---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    meta.helm.sh/release-name: rel
    meta.helm.sh/release-namespace: handover-done
  creationTimestamp: "2026-12-29T06:18:45Z"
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
    time: "2026-12-29T06:18:45Z"
  name: handover-done.test
  namespace: kube-system
  uid: 3d301658-8e88-42ef-93f0-c786b5309dac
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: handover-done.test
subjects:
- kind: ServiceAccount
  name: default
  namespace: handover-done
