---
apiVersion: example.io/v1alpha1
kind: Widget
metadata:
  creationTimestamp: "2026-12-25T11:45:19Z"
  generation: 1
  managedFields:
  - apiVersion: example.io/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:note: {}
        f:size: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-25T11:45:19Z"
  - apiVersion: example.io/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: kubectl-patch
    operation: Update
    subresource: status
    time: "2026-12-25T11:45:20Z"
  name: cart
  namespace: default
  uid: a2260d53-bd4e-4b5c-b1cc-cd288867ccb7
spec:
  note: keep me
  size: 3
status:
  phase: Ready
