image: example.invalid/agent:1.1.0
replicas: 1
