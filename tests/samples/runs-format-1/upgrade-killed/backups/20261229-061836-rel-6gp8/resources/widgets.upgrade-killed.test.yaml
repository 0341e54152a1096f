---
apiVersion: upgrade-killed.test/v1alpha1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T06:18:35Z"
  generation: 1
  managedFields:
  - apiVersion: upgrade-killed.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"9c92f671-aa81-42ed-8f8e-3f5a6bc308d3"}: {}
      f:spec:
        .: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:18:35Z"
  - apiVersion: upgrade-killed.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:18:35Z"
  name: child
  namespace: upgrade-killed
  ownerReferences:
  - apiVersion: upgrade-killed.test/v1alpha1
    kind: Widget
    name: owner
    uid: 9c92f671-aa81-42ed-8f8e-3f5a6bc308d3
  uid: 5c1109c9-b7d6-4b7d-aaed-4e32a019970b
spec:
  size: 2
status:
  phase: Ready
---
apiVersion: upgrade-killed.test/v1alpha1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T06:18:35Z"
  generation: 1
  managedFields:
  - apiVersion: upgrade-killed.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:note: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:18:35Z"
  - apiVersion: upgrade-killed.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:18:35Z"
  name: owner
  namespace: upgrade-killed
  uid: 9c92f671-aa81-42ed-8f8e-3f5a6bc308d3
spec:
  note: data
  size: 1
status:
  phase: Ready
