apiVersion: v2
name: middle
description: A subchart
version: 1.0.0
