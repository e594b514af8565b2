apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker-config-708e84f0
  namespace: serving
immutable: true
data:
  models.config: "model_config_list {\n  config {\n    name: \"ranker\"\n    base_path: \"gs://models/ranker\"\n    model_platform:\
    \ \"tensorflow\"\n    model_version_policy { latest { num_versions: 1 } }\n  }\n}\n"
  monitoring.config: 'prometheus_config { enable: true path: "/monitoring/prometheus/metrics" }

    '
  models.sh: '...'
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
    steadyserve/chart: ranker
  name: ranker
  namespace: serving
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: tensorflow-serving
    app.kubernetes.io/instance: ranker
  ports:
  - name: grpc
    port: 8500
    targetPort: grpc
    appProtocol: kubernetes.io/h2c
  - name: http
    port: 8501
    targetPort: http
    appProtocol: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: ranker
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  progressDeadlineSeconds: 1800
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensorflow-serving
        app.kubernetes.io/instance: ranker
        app.kubernetes.io/managed-by: steadyserve
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8501'
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      serviceAccountName: ranker
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 35
      initContainers:
      - name: wait-for-gcs
        image: rclone/rclone:1.72.1
        command:
        - /bin/sh
        - /etc/steadyserve/models.sh
        args:
        - wait
        - '600'
        - gs://models/ranker
        - latest:1
        - '-'
        - '-'
        env:
        - name: HOME
          value: /tmp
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
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      containers:
      - name: server
        image: tensorflow/serving:2.20.0
        command:
        - tensorflow_model_server
        args:
        - --port=8500
        - --rest_api_port=8501
        - --model_config_file=/etc/steadyserve/models.config
        - --monitoring_config_file=/etc/steadyserve/monitoring.config
        - --file_system_poll_wait_seconds=60
        - --tensorflow_intra_op_parallelism=1
        - --tensorflow_inter_op_parallelism=1
        - --rest_api_num_threads=64
        - --grpc_max_threads=64
        - --enable_profiler=false
        - --enable_model_warmup=true
        - --grpc_channel_arguments=grpc.max_connection_age_ms=20000
        env:
        - name: HOME
          value: /tmp
        resources:
          requests:
            cpu: '1'
            memory: 2Gi
          limits:
            cpu: '1'
            memory: 2Gi
        volumeMounts:
        - name: config
          mountPath: /etc/steadyserve
          readOnly: true
        - name: tmp
          mountPath: /tmp
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
        ports:
        - name: grpc
          containerPort: 8500
        - name: http
          containerPort: 8501
        startupProbe:
          httpGet:
            path: /v1/models/ranker/metadata
            port: http
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 300
        readinessProbe:
          httpGet:
            path: /v1/models/ranker/metadata
            port: http
          timeoutSeconds: 5
          periodSeconds: 5
          failureThreshold: 3
        livenessProbe:
          tcpSocket:
            port: grpc
          timeoutSeconds: 5
          periodSeconds: 10
          failureThreshold: 6
        lifecycle:
          preStop:
            sleep:
              seconds: 30
      volumes:
      - name: config
        configMap:
          name: ranker-config-708e84f0
      - name: tmp
        emptyDir: {}
      nodeSelector:
        kubernetes.io/arch: amd64
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tensorflow-serving
            app.kubernetes.io/instance: ranker
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tensorflow-serving
            app.kubernetes.io/instance: ranker
        matchLabelKeys:
        - pod-template-hash
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: ranker
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
    release: prometheus
  name: ranker
  namespace: serving
spec:
  selector:
    matchLabels:
      steadyserve/chart: ranker
  endpoints:
  - port: http
    path: /monitoring/prometheus/metrics
    interval: 15s
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
    release: prometheus
  name: ranker-controller
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: steadyserve-controller
      app.kubernetes.io/instance: ranker
  podMetricsEndpoints:
  - port: metrics
    path: /metrics
    interval: 30s
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
    release: prometheus
  name: ranker-controller
  namespace: serving
spec:
  groups:
  - name: ranker-controller
    rules:
    - alert: SteadyserveControllerSilent
      expr: time() - max by (namespace, deployment) (max_over_time(steadyserve_last_tick_timestamp_seconds{chart="ranker"}[6h]))
        > 180 or absent_over_time(steadyserve_last_tick_timestamp_seconds{chart="ranker"}[6h])
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: The controller is down or is not scraped, so the number of pods is held.
        description: '`kubectl describe deployment` tells more of ranker.'
    - alert: SteadyserveControllerFailing
      expr: max by (namespace, deployment) (steadyserve_failing_workloads{chart="ranker"} + steadyserve_damaged_settings{chart="ranker"})
        > 0
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: The controller cannot read the load, get the pods that it wants, or keep its goal.
        description: '`kubectl describe deployment` tells more of ranker.'
    - alert: SteadyserveControllerStandingDown
      expr: max by (namespace, deployment) (steadyserve_conflicting_workloads{chart="ranker"}) > 0
      for: 3m
      labels:
        severity: warning
      annotations:
        summary: A HorizontalPodAutoscaler or a ScaledObject holds the same Deployment, so the controller does nothing.
        description: '`kubectl describe deployment` tells more of ranker.'
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker-controller
  namespace: serving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker-controller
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
  - ranker
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  resourceNames:
  - ranker
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
  - patch
  resourceNames:
  - ranker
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
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker-controller
  namespace: serving
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ranker-controller
subjects:
- kind: ServiceAccount
  name: ranker-controller
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/ssa: merge
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker
  namespace: serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker-controller-settings-e4023ceb
  namespace: serving
immutable: true
data:
  settings.json: "{\n  \"format\": 2,\n  \"kind\": \"deployment\",\n  \"policy\": {\n    \"class\": \"steadyserve_control.policy:LatencyGoal\"\
    ,\n    \"settings\": {\n      \"seconds\": 0.393,\n      \"percent\": 99,\n      \"first_chunk\": false\n    }\n  },\n\
    \  \"min_capacity\": 2,\n  \"max_capacity\": 20,\n  \"load\": {\n    \"source\": \"invocations\"\n  },\n  \"max_failures\"\
    : 3,\n  \"capacity_timeout_s\": 1800,\n  \"metric_settle_s\": 15,\n  \"publish_metrics\": true,\n  \"minimums\": [\n \
    \   {\n      \"min_capacity\": 8,\n      \"start\": \"17:45\",\n      \"end\": \"21:00\",\n      \"time_zone\": \"Europe/Berlin\"\
    ,\n      \"days\": [\n        \"fri\"\n      ]\n    }\n  ]\n}\n"
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker-controller-code-HASH
  namespace: serving
immutable: true
binaryData:
  steadyserve.zip: '...'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: steadyserve-controller
  name: ranker-controller
  namespace: serving
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: steadyserve-controller
      app.kubernetes.io/instance: ranker
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: steadyserve-controller
        app.kubernetes.io/instance: ranker
        app.kubernetes.io/managed-by: steadyserve
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8080'
        prometheus.io/path: /metrics
    spec:
      serviceAccountName: ranker-controller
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
          value: ranker
        - name: STEADYSERVE_PROMETHEUS_URL
          value: http://prometheus.monitoring:9090
        - name: STEADYSERVE_SETTINGS_FILE
          value: /etc/steadyserve/settings.json
        - name: STEADYSERVE_CORES
          value: '1'
        - name: STEADYSERVE_REQUEST_THREADS
          value: '64'
        - name: STEADYSERVE_SERVER
          value: tensorflow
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
          name: ranker-controller-settings-e4023ceb
      - name: tmp
        emptyDir: {}
      - name: code
        configMap:
          name: ranker-controller-code-HASH
