apiVersion: v2
name: apply-table
description: Changes on which a client-side patch and a server-side apply disagree
version: 1.0.0
