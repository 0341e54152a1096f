image: example.invalid/broken:1.2.0
replicas: 1
logLevel: info
workers: 4
