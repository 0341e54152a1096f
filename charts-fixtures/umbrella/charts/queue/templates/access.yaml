apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example.io
  labels:
    app.kubernetes.io/instance: {{ .Release.Name }}
rules:
  - {apiGroups: [example.io], resources: [widgets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: example.io
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example.io}
subjects:
  - {kind: ServiceAccount, name: default, namespace: "{{ .Release.Namespace }}"}
