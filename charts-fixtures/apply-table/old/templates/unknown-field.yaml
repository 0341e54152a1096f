apiVersion: apps/v1
kind: Deployment
metadata:
  name: unknown
spec:
  selector:
    matchLabels: {app: unknown}
  template:
    metadata:
      labels: {app: unknown}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
---
apiVersion: example.io/v1
kind: Widget
metadata:
  name: unknown
spec: {size: 1}
