apiVersion: v1
kind: ServiceAccount
metadata:
  name: account
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: account
spec:
  selector:
    matchLabels: {app: account}
  template:
    metadata:
      labels: {app: account}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
