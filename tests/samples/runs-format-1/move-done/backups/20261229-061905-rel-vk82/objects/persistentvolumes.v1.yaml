---
apiVersion: v1
kind: PersistentVolume
metadata:
  creationTimestamp: "2026-12-29T06:19:02Z"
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
    time: "2026-12-29T06:19:02Z"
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
    time: "2026-12-29T06:19:02Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:persistentVolumeReclaimPolicy: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:04Z"
  name: pv-772e5bfe-25a7-4282-a6cb-e30aadee5abd
  uid: c64de121-b00c-4256-8c7b-24d588465b4e
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 1Gi
  claimRef:
    name: rel-archive
    namespace: move-done
    uid: 772e5bfe-25a7-4282-a6cb-e30aadee5abd
  hostPath:
    path: /none
    type: ""
  persistentVolumeReclaimPolicy: Delete
  volumeMode: Filesystem
status:
  lastPhaseTransitionTime: "2026-12-29T06:19:02Z"
  phase: Bound
---
apiVersion: v1
kind: PersistentVolume
metadata:
  creationTimestamp: "2026-12-29T06:19:02Z"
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
    time: "2026-12-29T06:19:02Z"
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
    time: "2026-12-29T06:19:02Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:persistentVolumeReclaimPolicy: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:04Z"
  name: pv-a8ae3c4e-6528-4b99-914f-3bb357fcb3ef
  uid: bc95f361-d5ca-4866-a62a-ebbaaf9fae3c
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 1Gi
  claimRef:
    name: data-rel-0
    namespace: move-done
    uid: a8ae3c4e-6528-4b99-914f-3bb357fcb3ef
  hostPath:
    path: /none
    type: ""
  persistentVolumeReclaimPolicy: Delete
  volumeMode: Filesystem
status:
  lastPhaseTransitionTime: "2026-12-29T06:19:02Z"
  phase: Bound
