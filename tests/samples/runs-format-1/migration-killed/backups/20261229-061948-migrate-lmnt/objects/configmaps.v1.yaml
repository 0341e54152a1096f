---
apiVersion: v1
data:
  of: a
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T06:19:45Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:of: {}
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"15326594-9b9a-47e6-8bc0-e359eb653b6d"}: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:45Z"
  name: a
  namespace: migration-killed
  ownerReferences:
  - apiVersion: old.migration-killed.test/v1
    kind: Thing
    name: a
    uid: 15326594-9b9a-47e6-8bc0-e359eb653b6d
  uid: cddee4ea-3d93-4f5e-aa55-6e621c0b2b3f
---
apiVersion: v1
data:
  of: b
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T06:19:45Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:of: {}
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"2b1624cd-3f5b-459a-9829-32706d891d1b"}: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:45Z"
  name: b
  namespace: migration-killed
  ownerReferences:
  - apiVersion: old.migration-killed.test/v1
    kind: Thing
    name: b
    uid: 2b1624cd-3f5b-459a-9829-32706d891d1b
  uid: 8515aad1-e5d1-409b-a879-f340e26a79f7
