---
apiVersion: v1
kind: PersistentVolume
metadata:
  creationTimestamp: "2026-12-29T06:19:14Z"
  finalizers:
  - kubernetes.io/pv-protection
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:phase: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-29T06:19:14Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:accessModes: {}
        f:capacity:
          .: {}
          f:storage: {}
        f:claimRef:
          .: {}
          f:name: {}
          f:namespace: {}
          f:uid: {}
        f:hostPath:
          .: {}
          f:path: {}
          f:type: {}
        f:volumeMode: {}
    manager: unknown
    operation: Update
    time: "2026-12-29T06:19:14Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:persistentVolumeReclaimPolicy: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:16Z"
  name: pv-bcd1ef8f-8310-4c89-9b1a-65137f803e90
  uid: bb7f4602-f97d-4ac2-8b8f-b3be710a7b83
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 1Gi
  claimRef:
    name: rel-archive
    namespace: move-killed
    uid: bcd1ef8f-8310-4c89-9b1a-65137f803e90
  hostPath:
    path: /none
    type: ""
  persistentVolumeReclaimPolicy: Delete
  volumeMode: Filesystem
status:
  lastPhaseTransitionTime: "2026-12-29T06:19:14Z"
  phase: Bound
---
apiVersion: v1
kind: PersistentVolume
metadata:
  creationTimestamp: "2026-12-29T06:19:14Z"
  finalizers:
  - kubernetes.io/pv-protection
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:phase: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-29T06:19:14Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:accessModes: {}
        f:capacity:
          .: {}
          f:storage: {}
        f:claimRef:
          .: {}
          f:name: {}
          f:namespace: {}
          f:uid: {}
        f:hostPath:
          .: {}
          f:path: {}
          f:type: {}
        f:volumeMode: {}
    manager: unknown
    operation: Update
    time: "2026-12-29T06:19:14Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:persistentVolumeReclaimPolicy: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:16Z"
  name: pv-f4d9a82b-8d96-467b-bd3b-bc28a3ad2ad8
  uid: e2213666-d9cd-4ab5-a836-39c0866d10bc
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 1Gi
  claimRef:
    name: data-rel-0
    namespace: move-killed
    uid: f4d9a82b-8d96-467b-bd3b-bc28a3ad2ad8
  hostPath:
    path: /none
    type: ""
  persistentVolumeReclaimPolicy: Delete
  volumeMode: Filesystem
status:
  lastPhaseTransitionTime: "2026-12-29T06:19:14Z"
  phase: Bound
