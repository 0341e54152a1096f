image: example.invalid/agent:1.0.0
replicas: 1
