image: example.invalid/web:1.0.0
replicas: 1
greeting: hello
