apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: vision
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: vision
  namespace: serving
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/instance: vision
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: vision-config-6060d52b
  namespace: serving
immutable: true
data:
  models.config: "model_config_list {\n  config {\n    name: \"Detector.v2\"\n    base_path: \"/mnt/claims/model-store/detector\"\
    \n    model_platform: \"tensorflow\"\n    model_version_policy { latest { num_versions: 2 } }\n  }\n  config {\n    name:\
    \ \"face_embedder\"\n    base_path: \"/models/face_embedder\"\n    model_platform: \"tensorflow\"\n    model_version_policy\
    \ { latest { num_versions: 1 } }\n  }\n}\n"
  monitoring.config: 'prometheus_config { enable: true path: "/monitoring/prometheus/metrics" }

    '
  batching.config: 'max_batch_size { value: 16 }

    batch_timeout_micros { value: 5000 }

    max_enqueued_batches { value: 64 }

    num_batch_threads { value: 4 }

    pad_variable_length_inputs: false

    '
  ready.sh: '...'
  models.sh: '...'
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/instance: vision
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
    steadyserve/chart: vision
  name: vision
  namespace: serving
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: tensorflow-serving
    app.kubernetes.io/instance: vision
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
    app.kubernetes.io/instance: vision
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: vision
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: vision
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
        app.kubernetes.io/instance: vision
        app.kubernetes.io/managed-by: steadyserve
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8501'
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      serviceAccountName: vision
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets:
      - name: registry
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 35
      initContainers:
      - name: check-image
        image: registry.example.com/vision:2026.11
        command:
        - /bin/sh
        - /etc/steadyserve/models.sh
        args:
        - wait
        - '0'
        - /models/face_embedder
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
      - name: wait-for-claim
        image: registry.example.com/vision:2026.11
        command:
        - /bin/sh
        - /etc/steadyserve/models.sh
        args:
        - wait
        - '600'
        - /mnt/claims/model-store/detector
        - latest:2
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
        - name: claim-model-store
          mountPath: /mnt/claims/model-store
          readOnly: true
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      containers:
      - name: server
        image: registry.example.com/vision:2026.11
        command:
        - tensorflow_model_server
        args:
        - --port=8500
        - --rest_api_port=8501
        - --model_config_file=/etc/steadyserve/models.config
        - --monitoring_config_file=/etc/steadyserve/monitoring.config
        - --file_system_poll_wait_seconds=60
        - --tensorflow_intra_op_parallelism=4
        - --tensorflow_inter_op_parallelism=4
        - --rest_api_num_threads=64
        - --grpc_max_threads=64
        - --enable_profiler=false
        - --enable_model_warmup=true
        - --num_request_iterations_for_warmup=3
        - --enable_batching=true
        - --batching_parameters_file=/etc/steadyserve/batching.config
        - --grpc_channel_arguments=grpc.max_connection_age_ms=20000
        env:
        - name: HOME
          value: /tmp
        resources:
          requests:
            cpu: 3500m
            memory: 12Gi
            nvidia.com/gpu: '1'
          limits:
            cpu: 3500m
            memory: 12Gi
            nvidia.com/gpu: '1'
        volumeMounts:
        - name: config
          mountPath: /etc/steadyserve
          readOnly: true
        - name: tmp
          mountPath: /tmp
        - name: claim-model-store
          mountPath: /mnt/claims/model-store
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
            - /v1/models/Detector.v2/metadata
            - /v1/models/face_embedder/metadata
          timeoutSeconds: 5
          periodSeconds: 2
          failureThreshold: 300
        readinessProbe:
          exec:
            command:
            - /bin/bash
            - /etc/steadyserve/ready.sh
            - '8501'
            - /v1/models/Detector.v2/metadata
            - /v1/models/face_embedder/metadata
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
          name: vision-config-6060d52b
      - name: tmp
        emptyDir: {}
      - name: claim-model-store
        persistentVolumeClaim:
          claimName: model-store
          readOnly: true
      nodeSelector:
        kubernetes.io/arch: amd64
        node.kubernetes.io/instance-type: g5.xlarge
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
            app.kubernetes.io/name: tensorflow-serving
            app.kubernetes.io/instance: vision
        matchLabelKeys:
        - pod-template-hash
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tensorflow-serving
            app.kubernetes.io/instance: vision
        matchLabelKeys:
        - pod-template-hash
  minReadySeconds: 10
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: vision
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: vision
  namespace: serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorflow-serving
      app.kubernetes.io/instance: vision
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  labels:
    app.kubernetes.io/instance: vision
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: vision
  namespace: serving
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: vision
  minReplicas: 1
  maxReplicas: 8
  metrics:
  - type: Pods
    pods:
      metric:
        name: tfserving_gpu_percent
      target:
        type: AverageValue
        averageValue: '70'
  - type: Pods
    pods:
      metric:
        name: tfserving_requests_per_minute
      target:
        type: AverageValue
        averageValue: 6k
