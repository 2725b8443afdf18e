---
# 1. Requests are missing, or below what the pods use
# Raise them first. Such pods are starved or killed once their nodes are full.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: search
  namespace: data
spec:
  template:
    spec:
      containers:
      - name: search
        resources:
          requests:
            memory: 2704Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sync-controller
  namespace: gitops
spec:
  template:
    spec:
      containers:
      - name: sync-controller
        resources:
          requests:
            cpu: 165m
            memory: 608Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: repo-server
  namespace: gitops
spec:
  template:
    spec:
      containers:
      - name: repo-server
        resources:
          requests:
            cpu: 105m
            memory: 384Mi
---
# 5. Requests are far above what the pods use
# Lower them, and leave the limits as they are.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
  namespace: shop
spec:
  template:
    spec:
      containers:
      - name: catalog
        resources:
          requests:
            cpu: 360m
            memory: 1328Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: shop
spec:
  template:
    spec:
      containers:
      - name: worker
        resources:
          requests:
            cpu: 255m
            memory: 624Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: shop
spec:
  template:
    spec:
      containers:
      - name: storefront
        resources:
          requests:
            memory: 704Mi
