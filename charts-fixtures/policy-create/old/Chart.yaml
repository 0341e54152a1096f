apiVersion: v2
name: shared
description: Ships CRDs that others own
version: 1.0.0
