apiVersion: apps/v1
kind: Deployment
metadata:
  name: nulled
spec:
  replicas: null
  selector:
    matchLabels: {app: nulled}
  template:
    metadata:
      labels: {app: nulled}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
