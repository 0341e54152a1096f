apiVersion: v1
kind: Service
metadata:
  name: typed
spec:
  type: ClusterIP
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quantity
spec:
  selector:
    matchLabels: {app: quantity}
  template:
    metadata:
      labels: {app: quantity}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          resources: {limits: {cpu: 0.5}}
