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
        - name: GOOGLE_APPLICATION_CREDENTIALS
          value: /var/run/secrets/gcs/key.json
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
        - name: gcs-key
          mountPath: /var/run/secrets/gcs
          readOnly: true
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      - name: check-names
        image: tensorflow/serving:2.20.0
        command:
        - /bin/bash
        - -c
        - '[[ $POD_NAMESPACE == "$1" && $POD_NAME =~ ^$2$ ]] && exit

          echo "KEDA reads the pods $1/$2, but this is $POD_NAMESPACE/$POD_NAME: the manifests were moved or renamed."

          echo "Render them with this namespace and name, or as a Kustomize base whose references the overlay updates."

          exit 1

          '
        - check-names
        args:
        - serving
        - ranker-[a-z0-9]+-[a-z0-9]{5}
        env:
        - name: HOME
          value: /tmp
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.namespace
        - name: POD_NAME
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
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
        - name: GOOGLE_APPLICATION_CREDENTIALS
          value: /var/run/secrets/gcs/key.json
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
        - name: gcs-key
          mountPath: /var/run/secrets/gcs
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
      - name: gcs-key
        secret:
          secretName: model-bucket
          items:
          - key: key.json
            path: key.json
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
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  labels:
    app.kubernetes.io/instance: ranker
    app.kubernetes.io/managed-by: steadyserve
    app.kubernetes.io/name: tensorflow-serving
  name: ranker
  namespace: serving
spec:
  scaleTargetRef:
    name: ranker
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
  - type: prometheus
    metricType: AverageValue
    metadata:
      serverAddress: http://prometheus.monitoring:9090
      query: sum(sum by (pod) (max by (pod, model_name, API, entrypoint, status) (rate(:tensorflow:serving:request_latency_sum{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[2m])
        >= max_over_time(:tensorflow:serving:request_latency_sum{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[2m])
        * 1.67e-06 or (rate(:tensorflow:serving:request_latency_count{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[2m])
        > 0) * rate(:tensorflow:serving:request_latency_sum{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[16m])
        / rate(:tensorflow:serving:request_latency_count{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[16m])
        * 1.8 ^ (sum without (le) (rate(:tensorflow:serving:request_latency_bucket{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[16m]))
        / rate(:tensorflow:serving:request_latency_count{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[16m])
        - sum without (le) (rate(:tensorflow:serving:request_latency_bucket{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[2m]))
        / rate(:tensorflow:serving:request_latency_count{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[2m]))
        or rate(:tensorflow:serving:request_latency_sum{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}",API=~"(?i)predict|classify|regress"}[2m])))
        / 1000000 or 0 * sum by (pod) (rate(:tensorflow:serving:request_latency_count{namespace="serving",pod=~"ranker-[a-z0-9]+-[a-z0-9]{5}"}[2m])))
      threshold: '2.5'
      ignoreNullValues: 'false'
  - type: cpu
    metricType: Utilization
    metadata:
      value: '80'
      containerName: server
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 30
          selectPolicy: Max
          policies:
          - type: Pods
            value: 5
            periodSeconds: 30
        scaleDown:
          stabilizationWindowSeconds: 600
          selectPolicy: Max
          policies:
          - type: Pods
            value: 20
            periodSeconds: 15
