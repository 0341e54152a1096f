---
apiVersion: v1
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-25T15:06:28Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"d617c05b-3cf7-46b6-a863-5592609879b1"}: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-25T15:06:28Z"
  name: child
  namespace: default
  ownerReferences:
  - apiVersion: old.example.io/v1
    kind: Thing
    name: a
    uid: d617c05b-3cf7-46b6-a863-5592609879b1
  uid: dde83f08-7086-477b-a655-e3efcb71d0c7
