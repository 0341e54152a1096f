image: example.invalid/queue:1
replicas: 1
