---
apiVersion: old.example.io/v1
kind: Thing
metadata:
  creationTimestamp: "2026-12-25T15:06:28Z"
  generation: 1
  labels:
    k: v
  managedFields:
  - apiVersion: old.example.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:k: {}
      f:spec:
        .: {}
        f:size: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-25T15:06:28Z"
  name: a
  namespace: default
  uid: d617c05b-3cf7-46b6-a863-5592609879b1
spec:
  size: 1
