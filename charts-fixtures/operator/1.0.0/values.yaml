image: example.invalid/operator:1.0.0
replicas: 1
logLevel: info
