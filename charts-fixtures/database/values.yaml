image: example.invalid/database:1
