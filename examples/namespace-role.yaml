# What chartup needs to upgrade and roll back a chart without CRDs, in one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chartup
rules:
  # Helm's records.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, patch, delete]}
  # The kinds that the chart renders; add yours.
  - apiGroups: ["", apps, batch]
    resources: [configmaps, services, serviceaccounts, persistentvolumeclaims, deployments, statefulsets, jobs]
    verbs: [get, list, watch, create, update, patch, delete]
  # To tell a live run from a dead one.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
  # To see what else needs the release's objects.
  - apiGroups: [apps, batch, autoscaling, networking.k8s.io]
    resources: [daemonsets, cronjobs, horizontalpodautoscalers, ingresses]
    verbs: [list]
  # To try new pods in a dry run.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # To fail early, and to say why.
  - {apiGroups: ["", apps], resources: [pods, pods/log, events, replicasets], verbs: [get, list, watch]}
