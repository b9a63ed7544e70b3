# writegate in a namespace of its own, so that agents' service accounts cannot read its Secret.
# Set the image, and create the Secret as docs/running.md shows.
apiVersion: v1
kind: Namespace
metadata:
  name: writegate
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata: {name: writegate, namespace: writegate}
data:
  writegate.yaml: |
    # Below the volume's root, which belongs to root and cannot be made private.
    state_dir: /var/lib/writegate/state
    # The replicas share their locks, cards and record here. It is not on the server of any connection.
    store: ${STORE_URL}
    shutdown_grace: 45s
    # Reached by kubectl port-forward.
    console_listen: 127.0.0.1:7878
    metrics_listen: 0.0.0.0:9478
    connections:
      shop:
        listen: 0.0.0.0:6543
        upstream: ${SHOP_URL}
    agents:
      coder:
        password: ${CODER_PASSWORD}
        connections: [shop]
    operators:
      ops:
        token_sha256: ${OPERATOR_TOKEN_SHA256}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: writegate, namespace: writegate}
spec:
  # Each replica has a volume for its own chained file.
  replicas: 2
  serviceName: writegate-pods
  selector:
    matchLabels: {app.kubernetes.io/name: writegate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: writegate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the preStop pause and shutdown_grace together.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: writegate}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each restart would open the state directory to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: writegate
          image: registry.example.com/writegate:VERSION
          envFrom:
            - secretRef: {name: writegate}
          ports:
            - {name: shop, containerPort: 6543}
            - {name: metrics, containerPort: 9478}
          lifecycle:
            # The Service stops sending new sessions before the proxy stops taking them.
            preStop:
              sleep: {seconds: 5}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/writegate, readOnly: true}
            - {name: state, mountPath: /var/lib/writegate}
      volumes:
        - name: config
          configMap: {name: writegate}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata: {name: writegate, namespace: writegate}
spec:
  selector: {app.kubernetes.io/name: writegate}
  ports:
    - {name: shop, port: 6543}
---
apiVersion: v1
kind: Service
metadata: {name: writegate-pods, namespace: writegate}
spec:
  clusterIP: None
  # The metrics of a replica that is not ready say what is wrong.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: writegate}
  ports:
    - {name: metrics, port: 9478}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: writegate, namespace: writegate}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: writegate}
---
# Agents reach the database port, Prometheus the metrics, and nothing else gets in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: writegate, namespace: writegate}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: agents}
      ports: [{port: shop}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
