# Three hosts on one queue, with no shared volume. Validated, but never run: docs/deployment.md says what to change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: riser
data:
  RISER_SERVICE: riser
  RISER_STORE: s3://riser/production
  AWS_REGION: us-east-1
  TEMPORAL_ADDRESS: temporal-frontend.temporal:7233
  TEMPORAL_NAMESPACE: default
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: riser
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: riser
spec:
  replicas: 3
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: riser }
  template:
    metadata:
      labels: { app.kubernetes.io/name: riser }
    spec:
      serviceAccountName: riser
      # The pause before the stop, the drain time, 12 s for the rest of a stop, and some to spare.
      terminationGracePeriodSeconds: 50
      # The pod's first process then reaps what plugins start, as "docker run --init" does.
      shareProcessNamespace: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: riser }
      containers:
        - name: host
          image: registry.example.com/shop:1.0.0
          args: [serve, --strict, --state-dir=/riser/state, --host=0.0.0.0, --public-host=0.0.0.0, --drain=30s]
          envFrom:
            - configMapRef: { name: riser }
            # RISER_TOKEN, and any keys: of the bucket, for sealing, of Temporal and of your plugins.
            - secretRef: { name: riser }
          ports:
            - { name: operator, containerPort: 7400 }
            - { name: public, containerPort: 7401 }
          startupProbe:
            httpGet: { path: /healthz/liveness, port: operator }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz/liveness, port: operator }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz/readiness, port: operator }
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          lifecycle:
            # Services go on sending to a pod for a moment after its deletion begins.
            preStop:
              exec: { command: [sleep, '5'] }
          # The host's budgets are shares of the limit on memory.
          resources:
            requests: { cpu: 500m, memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /riser/state }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: riser
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: riser }
---
# Calls, commands, the console and metrics. Keep it inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: riser
spec:
  selector: { app.kubernetes.io/name: riser }
  ports:
    - { name: http, port: 7400, targetPort: operator }
---
# The routes of flows. Point an Ingress or a Gateway here.
apiVersion: v1
kind: Service
metadata:
  name: riser-public
spec:
  selector: { app.kubernetes.io/name: riser }
  ports:
    - { name: http, port: 80, targetPort: public }
