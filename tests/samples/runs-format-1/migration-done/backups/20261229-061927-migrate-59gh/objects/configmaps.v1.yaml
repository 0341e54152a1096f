---
apiVersion: v1
data:
  of: a
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T06:19:25Z"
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
          k:{"uid":"2df17bfd-ca28-44f3-a890-8dcda600fc24"}: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:25Z"
  name: a
  namespace: migration-done
  ownerReferences:
  - apiVersion: old.migration-done.test/v1
    kind: Thing
    name: a
    uid: 2df17bfd-ca28-44f3-a890-8dcda600fc24
  uid: a3ad9969-9a7a-4e1c-89c1-fee168ae2878
---
apiVersion: v1
data:
  of: b
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T06:19:26Z"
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
          k:{"uid":"9b497c65-1d84-4eaa-bb0a-6ed2d856eb5f"}: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:26Z"
  name: b
  namespace: migration-done
  ownerReferences:
  - apiVersion: old.migration-done.test/v1
    kind: Thing
    name: b
    uid: 9b497c65-1d84-4eaa-bb0a-6ed2d856eb5f
  uid: c47777eb-06d5-465a-8cbb-4b3d024595fc
