apiVersion: apps/v1
kind: Deployment
metadata:
  name: probe
spec:
  selector:
    matchLabels: {app: probe}
  template:
    metadata:
      labels: {app: probe}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          livenessProbe: {tcpSocket: {port: 80}}
