apiVersion: v2
name: queue
description: A controller with a CRD, a webhook, and objects outside its namespace
version: 1.0.0
