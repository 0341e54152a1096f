apiVersion: apps/v1
kind: Deployment
metadata:
  name: duplicate
spec:
  selector:
    matchLabels: {app: duplicate}
  template:
    metadata:
      labels: {app: duplicate}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          env: [{name: A, value: "1"}, {name: A, value: "2"}]
