---
apiVersion: upgrade-done.test/v1alpha1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T06:18:27Z"
  generation: 1
  managedFields:
  - apiVersion: upgrade-done.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:ownerReferences:
          .: {}
          k:{"uid":"771f9af1-d5a8-45ef-9c0b-5cacadbd8f6a"}: {}
      f:spec:
        .: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:18:27Z"
  - apiVersion: upgrade-done.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:18:27Z"
  name: child
  namespace: upgrade-done
  ownerReferences:
  - apiVersion: upgrade-done.test/v1alpha1
    kind: Widget
    name: owner
    uid: 771f9af1-d5a8-45ef-9c0b-5cacadbd8f6a
  uid: a4dd2347-2904-4f9c-ba84-4fc122e14d3a
spec:
  size: 2
status:
  phase: Ready
---
apiVersion: upgrade-done.test/v1alpha1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T06:18:27Z"
  generation: 1
  managedFields:
  - apiVersion: upgrade-done.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:note: {}
        f:size: {}
    manager: lab
    operation: Update
    time: "2026-12-29T06:18:27Z"
  - apiVersion: upgrade-done.test/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:phase: {}
    manager: lab
    operation: Update
    subresource: status
    time: "2026-12-29T06:18:27Z"
  name: owner
  namespace: upgrade-done
  uid: 771f9af1-d5a8-45ef-9c0b-5cacadbd8f6a
spec:
  note: data
  size: 1
status:
  phase: Ready
