apiVersion: v2
name: web
description: No CRDs
version: 1.0.0
