apiVersion: v1
kind: Secret
metadata:
  name: strings
stringData: {stays: a, dropped: b}
