---
apiVersion: handover-killed.test/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T06:18:54Z"
  generation: 1
  managedFields:
  - apiVersion: handover-killed.test/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:18:54Z"
  name: a
  namespace: handover-killed
  uid: abb92a5f-60a3-4db5-9949-d3cbd7cf68e3
spec:
  size: 1
