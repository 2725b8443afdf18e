# The official image, unchanged, with the provider beside it. Apply manifests.yaml first, for the
# namespace, the RBAC and the cloud config; then `kubectl replace` its Deployment with this one:
#   kubectl replace --force -f examples/sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: doks-autoscaler-client
  namespace: doks-autoscaler
data:
  client.yaml: |
    address: unix:///run/provider/grpc.sock
    # Above the provider's own deadlines, so the autoscaler always hears how a write ended.
    grpc_timeout: 45s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: doks-autoscaler
  namespace: doks-autoscaler
  labels: &labels
    app.kubernetes.io/name: doks-autoscaler
    app.kubernetes.io/instance: doks-autoscaler
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: doks-autoscaler
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        # The socket is private to its user, so both containers run as the same one.
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # As a native sidecar it is ready before the autoscaler starts, and stops after it.
        - name: provider
          restartPolicy: Always
          image: registry.digitalocean.com/example/doks-autoscaler:v1.36.1-doks.0.1.0
          command: [doks-autoscaler]
          args:
            - serve
            - --cloud-config=/etc/doks-autoscaler/config/cloud-config.yaml
            - --listen=unix:///run/provider/grpc.sock
            - --expander-listen=unix:///run/provider/expander.sock
            - --expander-cert=/run/provider/expander.crt
            - --metrics-address=:8086
            - --autoscaler-version=1.36.1
            - --priorities-namespace=doks-autoscaler
          env:
            - name: DOKS_AUTOSCALER_CLOUD_CONFIG
              value: /etc/doks-autoscaler/config/cloud-config.yaml
          ports:
            - {name: provider, containerPort: 8086}
          startupProbe:
            httpGet: {path: /readyz, port: provider}
            periodSeconds: 5
            failureThreshold: 17280
          livenessProbe:
            httpGet: {path: /healthz, port: provider}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: socket, mountPath: /run/provider}
            - {name: config, mountPath: /etc/doks-autoscaler/config, readOnly: true}
            - {name: token, mountPath: /etc/doks-autoscaler/token, readOnly: true}
      containers:
        - name: autoscaler
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.1
          command: [/cluster-autoscaler]
          # From --enforce-node-group-min-size on, these are what `doks-autoscaler run` would supply.
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/client/client.yaml
            - --namespace=doks-autoscaler
            # grpc is the expander "cheapest", which applies the priorities itself. If it fails, the other two choose.
            - --expander=grpc,priority,least-waste
            - --grpc-expander-url=unix:///run/provider/expander.sock
            - --grpc-expander-cert=/run/provider/expander.crt
            # With autoscaler 1.37, add --enable-csi-node-aware-scheduling=false.
            - --enforce-node-group-min-size=true
            - --node-info-cache-expire-time=1m
            - --startup-taint=readiness.k8s.io/DOKSCriticalComponentsReady
            - --startup-taint=node.cilium.io/agent-not-ready
            # With autoscaler 1.35, leave this out.
            - --startup-taint-prefix=readiness.k8s.io/
            - --balancing-ignore-label=doks.digitalocean.com/node-id
            - --balancing-ignore-label=doks.digitalocean.com/node-pool
            - --balancing-ignore-label=doks.digitalocean.com/node-pool-id
            - --balancing-ignore-label=doks.digitalocean.com/version
          ports:
            - {name: autoscaler, containerPort: 8085}
          livenessProbe:
            httpGet: {path: /health-check, port: autoscaler}
          resources:
            requests: {cpu: 100m, memory: 300Mi}
          securityContext: *restricted
          volumeMounts:
            - {name: socket, mountPath: /run/provider}
            - {name: client, mountPath: /etc/client, readOnly: true}
      volumes:
        - name: socket
          emptyDir: {medium: Memory}
        - name: client
          configMap: {name: doks-autoscaler-client}
        - name: config
          configMap: {name: doks-autoscaler}
        - name: token
          secret: {secretName: digitalocean}
