apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: vllm
  name: chat
  namespace: serving
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: vllm
    steadyserve/chart: chat
  name: chat
  namespace: serving
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: vllm
    app.kubernetes.io/instance: chat
  ports:
  - name: http
    port: 8000
    targetPort: http
    appProtocol: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: vllm
  name: chat
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/instance: chat
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  progressDeadlineSeconds: 4200
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vllm
        app.kubernetes.io/instance: chat
        app.kubernetes.io/managed-by: steadyserve
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8000'
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: chat
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 345
      containers:
      - name: server
        image: vllm/vllm-openai:v0.33.0
        command:
        - vllm
        - serve
        args:
        - s3://weights/llama-3.1-8b/
        - --served-model-name=chat
        - --shutdown-timeout=300
        - --tensor-parallel-size=2
        - --load-format=runai_streamer
        - --max-model-len=8192
        - --custom-histogram-buckets={"time_to_first_token":[0.001,0.005,0.01,0.02,0.04,0.06,0.08,0.1,0.25,0.5,0.75,1,1.5,2.5,5,7.5,10,20,40,80,160,640,2560]}
        env:
        - name: HOME
          value: /tmp
        - name: RUNAI_STREAMER_MEMORY_LIMIT
          value: '6000000000'
        - name: VLLM_API_KEY
          valueFrom:
            secretKeyRef:
              name: chat-key
              key: token
        resources:
          requests:
            cpu: '4'
            memory: 32Gi
            nvidia.com/gpu: '2'
          limits:
            cpu: '4'
            memory: 32Gi
            nvidia.com/gpu: '2'
        volumeMounts:
        - name: config
          mountPath: /etc/steadyserve
          readOnly: true
        - name: tmp
          mountPath: /tmp
        - name: shm
          mountPath: /dev/shm
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsUser: 2000
          runAsGroup: 0
        terminationMessagePolicy: FallbackToLogsOnError
        ports:
        - name: http
          containerPort: 8000
        startupProbe:
          httpGet:
            path: /health
            port: http
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 1800
        readinessProbe:
          httpGet:
            path: /health
            port: http
          timeoutSeconds: 5
          periodSeconds: 5
          failureThreshold: 3
        livenessProbe:
          httpGet:
            path: /health
            port: http
          timeoutSeconds: 5
          periodSeconds: 10
          failureThreshold: 6
        lifecycle:
          preStop:
            sleep:
              seconds: 15
      volumes:
      - name: config
        emptyDir: {}
      - name: tmp
        emptyDir: {}
      - name: shm
        emptyDir:
          medium: Memory
          sizeLimit: 4Gi
      nodeSelector:
        kubernetes.io/arch: amd64
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
        effect: NoSchedule
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: vllm
            app.kubernetes.io/instance: chat
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: vllm
            app.kubernetes.io/instance: chat
        matchLabelKeys:
        - pod-template-hash
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: vllm
  name: chat
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/instance: chat
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: vllm
    release: prometheus
  name: chat
  namespace: serving
spec:
  selector:
    matchLabels:
      steadyserve/chart: chat
  endpoints:
  - port: http
    path: /metrics
    interval: 15s
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: vllm
  name: chat
  namespace: serving
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: vllm
      app.kubernetes.io/instance: chat
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    ports:
    - port: 8000
      protocol: TCP
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
    release: prometheus
  name: chat-controller
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: steadyserve-controller
      app.kubernetes.io/instance: chat
  podMetricsEndpoints:
  - port: metrics
    path: /metrics
    interval: 30s
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
    release: prometheus
  name: chat-controller
  namespace: serving
spec:
  groups:
  - name: chat-controller
    rules:
    - alert: SteadyserveControllerSilent
      expr: time() - max by (namespace, deployment) (max_over_time(steadyserve_last_tick_timestamp_seconds{chart="chat"}[6h]))
        > 180 or absent_over_time(steadyserve_last_tick_timestamp_seconds{chart="chat"}[6h])
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: The controller is down or is not scraped, so the number of pods is held.
        description: '`kubectl describe deployment` tells more of chat.'
    - alert: SteadyserveControllerFailing
      expr: max by (namespace, deployment) (steadyserve_failing_workloads{chart="chat"} + steadyserve_damaged_settings{chart="chat"})
        > 0
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: The controller cannot read the load, get the pods that it wants, or keep its goal.
        description: '`kubectl describe deployment` tells more of chat.'
    - alert: SteadyserveControllerStandingDown
      expr: max by (namespace, deployment) (steadyserve_conflicting_workloads{chart="chat"}) > 0
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: A HorizontalPodAutoscaler or a ScaledObject holds the same Deployment, so the controller does nothing.
        description: '`kubectl describe deployment` tells more of chat.'
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat-controller
  namespace: serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat-controller
  namespace: serving
rules:
- apiGroups:
  - apps
  resources:
  - deployments/scale
  verbs:
  - get
  - patch
  resourceNames:
  - chat
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  resourceNames:
  - chat
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - patch
  resourceNames:
  - chat
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
- apiGroups:
  - keda.sh
  resources:
  - scaledobjects
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat-controller
  namespace: serving
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: chat-controller
subjects:
- kind: ServiceAccount
  name: chat-controller
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/ssa: merge
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat
  namespace: serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat-controller-settings-b86cadf4
  namespace: serving
immutable: true
data:
  settings.json: "{\n  \"format\": 1,\n  \"kind\": \"deployment\",\n  \"policy\": {\n    \"class\": \"steadyserve_control.policy:LatencyGoal\"\
    ,\n    \"settings\": {\n      \"seconds\": 1.5,\n      \"percent\": 99,\n      \"first_chunk\": true,\n      \"between_tokens_s\"\
    : 0.05\n    }\n  },\n  \"min_capacity\": 1,\n  \"max_capacity\": 8,\n  \"load\": {\n    \"source\": \"invocations\"\n\
    \  },\n  \"max_failures\": 3,\n  \"capacity_timeout_s\": 1800,\n  \"metric_settle_s\": 15,\n  \"publish_metrics\": true\n\
    }\n"
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat-controller-code-HASH
  namespace: serving
immutable: true
binaryData:
  steadyserve.zip: '...'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: chat
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: chat-controller
  namespace: serving
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: steadyserve-controller
      app.kubernetes.io/instance: chat
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: steadyserve-controller
        app.kubernetes.io/instance: chat
        app.kubernetes.io/managed-by: steadyserve
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8080'
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: chat-controller
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 30
      containers:
      - name: controller
        image: python:3.13.7-slim
        command:
        - python3
        args:
        - -m
        - steadyserve_control.kubernetes
        env:
        - name: HOME
          value: /tmp
        - name: PYTHONPATH
          value: /opt/steadyserve/steadyserve.zip:/etc/steadyserve/policy.zip
        - name: STEADYSERVE_CHART
          value: chat
        - name: STEADYSERVE_PROMETHEUS_URL
          value: http://prometheus.monitoring:9090
        - name: STEADYSERVE_SETTINGS_FILE
          value: /etc/steadyserve/settings.json
        - name: STEADYSERVE_CORES
          value: '4'
        - name: STEADYSERVE_SERVER
          value: vllm
        - name: STEADYSERVE_ACCOUNT_FOLDER
          value: /var/run/secrets/kubernetes.io/serviceaccount
        - name: STEADYSERVE_PORT
          value: '8080'
        - name: SERVICE_ACCOUNT
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: spec.serviceAccountName
        - name: POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
          limits:
            cpu: '1'
            memory: 512Mi
        volumeMounts:
        - name: config
          mountPath: /etc/steadyserve
          readOnly: true
        - name: tmp
          mountPath: /tmp
        - name: code
          mountPath: /opt/steadyserve
          readOnly: true
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        ports:
        - name: metrics
          containerPort: 8080
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          timeoutSeconds: 5
          periodSeconds: 10
        livenessProbe:
          httpGet:
            path: /livez
            port: metrics
          timeoutSeconds: 5
          periodSeconds: 30
      volumes:
      - name: config
        configMap:
          name: chat-controller-settings-b86cadf4
      - name: tmp
        emptyDir: {}
      - name: code
        configMap:
          name: chat-controller-code-HASH
