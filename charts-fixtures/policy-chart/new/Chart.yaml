apiVersion: v2
name: templated
description: CRDs in the templates
version: 1.1.0
