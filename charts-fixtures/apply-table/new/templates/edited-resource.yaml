apiVersion: example.io/v1
kind: Widget
metadata:
  name: edited
spec: {size: 1}
