apiVersion: v2
name: hooks
description: Hooks with weights and delete policies
version: 1.0.0
