apiVersion: apps/v1
kind: Deployment
metadata:
  name: defaults
spec:
  selector:
    matchLabels: {app: defaults}
  template:
    metadata:
      labels: {app: defaults}
    spec:
      volumes: [{name: data}]
      containers:
        - name: app
          image: example.invalid/app:1
