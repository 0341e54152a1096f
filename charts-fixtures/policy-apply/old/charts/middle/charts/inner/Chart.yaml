apiVersion: v2
name: inner
description: A subchart
version: 1.0.0
