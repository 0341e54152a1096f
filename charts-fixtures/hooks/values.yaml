migration: example.invalid/hook:1
setting: a
