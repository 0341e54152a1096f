apiVersion: example.io/v1
kind: Widget
metadata:
  name: default
spec:
  colour: red
