apiVersion: v1
kind: ConfigMap
metadata:
  name: nulls
data:
  a: b
  c: d
---
apiVersion: example.io/v1
kind: Widget
metadata:
  name: nulls
spec: {size: 1, note: a}
