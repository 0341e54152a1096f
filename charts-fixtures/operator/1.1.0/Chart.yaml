apiVersion: v2
name: operator
description: An operator whose CRDs are in crds/
version: 1.1.0
