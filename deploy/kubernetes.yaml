# Replicas of the image from Containerfile, which serve the claim conch-models and scale on the time
# that requests wait. The metric needs Prometheus, and its adapter with prometheus-adapter.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: conch
spec:
  selector:
    matchLabels: {app: conch}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: conch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: conch
          image: conch:0.1.0
          args:
            - tritonserver
            - --model-repository=/models
            - --allow-client-shm=false
            # A Service balances connections, so old ones must end for new replicas to get work.
            - --grpc-max-connection-age=60000
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
          lifecycle:
            # So that the Service stops sending before the server starts refusing.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: conch-models, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: conch
spec:
  selector: {app: conch}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: conch
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: conch}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: conch
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: conch}
  minReplicas: 2
  maxReplicas: 50
  metrics:
    - type: Pods
      pods:
        metric: {name: conch_queue_microseconds}
        # Keep it well above the models' max_queue_delay_microseconds, which counts as waiting.
        target: {type: AverageValue, averageValue: "5000"}
