---
apiVersion: old.migration-done.test/v1
kind: Thing
metadata:
  creationTimestamp: "2026-12-29T06:19:25Z"
  finalizers:
  - old.test/clean-up
  generation: 1
  managedFields:
  - apiVersion: old.migration-done.test/v1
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
    time: "2026-12-29T06:19:25Z"
  - apiVersion: old.migration-done.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:19:25Z"
  name: a
  namespace: migration-done
  uid: 2df17bfd-ca28-44f3-a890-8dcda600fc24
spec:
  size: 1
status:
  phase: Ready
---
apiVersion: old.migration-done.test/v1
kind: Thing
metadata:
  creationTimestamp: "2026-12-29T06:19:25Z"
  finalizers:
  - old.test/clean-up
  generation: 1
  managedFields:
  - apiVersion: old.migration-done.test/v1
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
    time: "2026-12-29T06:19:25Z"
  - apiVersion: old.migration-done.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:19:26Z"
  name: b
  namespace: migration-done
  uid: 9b497c65-1d84-4eaa-bb0a-6ed2d856eb5f
spec:
  size: 2
status:
  phase: Ready
