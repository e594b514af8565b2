apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/ranker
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
  name: ranker-config-59a2756f
  namespace: serving
immutable: true
data:
  models.config: "model_config_list {\n  config {\n    name: \"ranker\"\n    base_path: \"/mnt/s3/ranker\"\n    model_platform:\
    \ \"tensorflow\"\n    model_version_policy { specific { versions: 7 versions: 8 } }\n    version_labels { key: \"canary\"\
    \ value: 8 }\n    version_labels { key: \"stable\" value: 7 }\n  }\n}\n"
  monitoring.config: 'prometheus_config { enable: true path: "/monitoring/prometheus/metrics" }

    '
  batching.config: 'max_batch_size { value: 64 }

    batch_timeout_micros { value: 2000 }

    max_enqueued_batches { value: 64 }

    num_batch_threads { value: 4 }

    allowed_batch_sizes: 16

    allowed_batch_sizes: 32

    allowed_batch_sizes: 64

    pad_variable_length_inputs: false

    '
  ready.sh: '...'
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
      - name: copy-from-s3
        image: public.ecr.aws/aws-cli/aws-cli:2.36.40
        command:
        - /bin/sh
        - /etc/steadyserve/models.sh
        args:
        - wait
        - '600'
        - s3://models/ranker
        - specific:7,8
        - /mnt/s3/ranker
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
        - name: s3
          mountPath: /mnt/s3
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
        - --file_system_poll_wait_seconds=5
        - --tensorflow_intra_op_parallelism=4
        - --tensorflow_inter_op_parallelism=4
        - --rest_api_num_threads=128
        - --grpc_max_threads=128
        - --enable_profiler=false
        - --enable_model_warmup=true
        - --enable_batching=true
        - --batching_parameters_file=/etc/steadyserve/batching.config
        - --allow_version_labels_for_unavailable_models=true
        - --grpc_channel_arguments=grpc.max_connection_age_ms=20000
        env:
        - name: HOME
          value: /tmp
        resources:
          requests:
            cpu: '4'
            memory: 8Gi
          limits:
            cpu: '4'
            memory: 8Gi
        volumeMounts:
        - name: config
          mountPath: /etc/steadyserve
          readOnly: true
        - name: tmp
          mountPath: /tmp
        - name: s3
          mountPath: /mnt/s3
          readOnly: true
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
          exec:
            command:
            - /bin/bash
            - /etc/steadyserve/ready.sh
            - '8501'
            - /v1/models/ranker/versions/7/metadata
            - /v1/models/ranker/versions/8/metadata
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 300
        readinessProbe:
          exec:
            command:
            - /bin/bash
            - /etc/steadyserve/ready.sh
            - '8501'
            - /v1/models/ranker/versions/7/metadata
            - /v1/models/ranker/versions/8/metadata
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
          name: ranker-config-59a2756f
      - name: tmp
        emptyDir: {}
      - name: s3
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
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
spec:
  rules:
  - host: ranker.example.com
    http:
      paths:
      - path: /v1/models
        pathType: Prefix
        backend:
          service:
            name: ranker
            port:
              name: http
  ingressClassName: internal
  tls:
  - hosts:
    - ranker.example.com
    secretName: ranker-tls
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: ranker
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: ingress
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    ports:
    - port: 8500
      protocol: TCP
    - port: 8501
      protocol: TCP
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
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: ranker
  minReplicas: 2
  maxReplicas: 30
  metrics:
  - type: Pods
    pods:
      metric:
        name: tfserving_requests_in_flight
      target:
        type: AverageValue
        averageValue: '4'
  - type: ContainerResource
    containerResource:
      name: cpu
      container: server
      target:
        type: Utilization
        averageUtilization: 80
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 30
      selectPolicy: Max
      policies:
      - type: Pods
        value: 30
        periodSeconds: 15
    scaleDown:
      stabilizationWindowSeconds: 600
      selectPolicy: Max
      policies:
      - type: Pods
        value: 2
        periodSeconds: 600
