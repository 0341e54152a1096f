apiVersion: v2
name: database
description: Volumes and a generated password
version: 1.0.0
