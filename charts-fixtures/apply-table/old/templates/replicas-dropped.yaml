apiVersion: apps/v1
kind: Deployment
metadata:
  name: scaled
spec:
  replicas: 1
  selector:
    matchLabels: {app: scaled}
  template:
    metadata:
      labels: {app: scaled}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
