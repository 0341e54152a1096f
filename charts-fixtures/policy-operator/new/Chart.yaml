apiVersion: v2
name: agent
description: An operator that updates its own CRDs
version: 1.1.0
