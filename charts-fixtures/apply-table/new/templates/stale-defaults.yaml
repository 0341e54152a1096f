apiVersion: apps/v1
kind: Deployment
metadata:
  name: defaults
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: defaults}
  template:
    metadata:
      labels: {app: defaults}
    spec:
      volumes: [{name: data, configMap: {name: nulls}}]
      containers:
        - name: app
          image: example.invalid/app:1
