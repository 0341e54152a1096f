apiVersion: v2
name: operator
description: An operator whose CRDs are in crds/, with an image that crashes
version: 1.2.0
