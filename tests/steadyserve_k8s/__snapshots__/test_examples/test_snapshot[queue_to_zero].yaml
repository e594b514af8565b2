apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: transcriber
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: transcriber
  namespace: serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: transcriber
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: transcriber-config-390a394d
  namespace: serving
immutable: true
data:
  models.config: "model_config_list {\n  config {\n    name: \"transcriber\"\n    base_path: \"/mnt/s3/transcriber\"\n   \
    \ model_platform: \"tensorflow\"\n    model_version_policy { latest { num_versions: 1 } }\n  }\n}\n"
  monitoring.config: 'prometheus_config { enable: true path: "/monitoring/prometheus/metrics" }

    '
  models.sh: '...'
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: transcriber
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
    steadyserve/chart: transcriber
  name: transcriber
  namespace: serving
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: tensorflow-serving
    app.kubernetes.io/instance: transcriber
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
    app.kubernetes.io/instance: transcriber
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: transcriber
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: transcriber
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
        app.kubernetes.io/instance: transcriber
        app.kubernetes.io/managed-by: steadyserve
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8501'
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      serviceAccountName: transcriber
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
        - s3://models/transcriber
        - latest:1
        - /mnt/s3/transcriber
        - _SUCCESS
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
        envFrom:
        - secretRef:
            name: model-bucket
      - name: follow-s3
        image: public.ecr.aws/aws-cli/aws-cli:2.36.40
        command:
        - /bin/sh
        - /etc/steadyserve/models.sh
        args:
        - follow
        - '60'
        - s3://models/transcriber
        - latest:1
        - /mnt/s3/transcriber
        - _SUCCESS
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
        envFrom:
        - secretRef:
            name: model-bucket
        restartPolicy: Always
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
          httpGet:
            path: /v1/models/transcriber/metadata
            port: http
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 300
        readinessProbe:
          httpGet:
            path: /v1/models/transcriber/metadata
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
          name: transcriber-config-390a394d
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
            app.kubernetes.io/instance: transcriber
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tensorflow-serving
            app.kubernetes.io/instance: transcriber
        matchLabelKeys:
        - pod-template-hash
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: transcriber
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: transcriber
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: transcriber
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  labels:
    app.kubernetes.io/instance: transcriber
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: transcriber
  namespace: serving
spec:
  scaleTargetRef:
    name: transcriber
  minReplicaCount: 0
  maxReplicaCount: 10
  pollingInterval: 15
  triggers:
  - type: aws-sqs-queue
    metricType: AverageValue
    metadata:
      queueURL: https://sqs.eu-west-1.amazonaws.com/111122223333/recordings
      awsRegion: eu-west-1
      queueLength: '20'
      identityOwner: operator
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 0
          selectPolicy: Max
          policies:
          - type: Pods
            value: 10
            periodSeconds: 15
        scaleDown:
          stabilizationWindowSeconds: 900
          selectPolicy: Max
          policies:
          - type: Pods
            value: 10
            periodSeconds: 15
  cooldownPeriod: 900
  initialCooldownPeriod: 900
