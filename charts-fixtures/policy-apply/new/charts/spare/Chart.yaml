apiVersion: v2
name: spare
description: A subchart
version: 1.0.0
