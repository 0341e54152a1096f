apiVersion: example.io/v1
kind: Gadget
metadata:
  name: default
spec:
  size: 1
