---
apiVersion: old.migration-killed.test/v1
kind: Thing
metadata:
  creationTimestamp: "2026-12-29T06:19:45Z"
  finalizers:
  - old.test/clean-up
  generation: 1
  managedFields:
  - apiVersion: old.migration-killed.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"old.test/clean-up": {}
      f:spec:
        .: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:45Z"
  - apiVersion: old.migration-killed.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:19:45Z"
  name: a
  namespace: migration-killed
  uid: 15326594-9b9a-47e6-8bc0-e359eb653b6d
spec:
  size: 1
status:
  phase: Ready
---
apiVersion: old.migration-killed.test/v1
kind: Thing
metadata:
  creationTimestamp: "2026-12-29T06:19:45Z"
  finalizers:
  - old.test/clean-up
  generation: 1
  managedFields:
  - apiVersion: old.migration-killed.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"old.test/clean-up": {}
      f:spec:
        .: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:19:45Z"
  - apiVersion: old.migration-killed.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:19:45Z"
  name: b
  namespace: migration-killed
  uid: 2b1624cd-3f5b-459a-9829-32706d891d1b
spec:
  size: 2
status:
  phase: Ready
