---
apiVersion: handover-done.test/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T06:18:47Z"
  generation: 1
  managedFields:
  - apiVersion: handover-done.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:18:47Z"
  name: a
  namespace: handover-done
  uid: 4208d239-6566-4f59-a90f-18041883bb86
spec:
  size: 1
