apiVersion: v1
kind: ConfigMap
metadata:
  name: edited
data:
  stays: a
  dropped: b
