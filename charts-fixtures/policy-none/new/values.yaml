image: example.invalid/web:1.1.0
replicas: 1
greeting: hello
colour: blue
