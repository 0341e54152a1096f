image: example.invalid/operator:1.1.0
replicas: 1
logLevel: info
workers: 4
