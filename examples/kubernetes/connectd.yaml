# Three workers with HTTPS and two users. Set the image and bootstrap.servers,
# and create the three secrets that docs/deploying.md describes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: connectd
data:
  worker.properties: |
    bootstrap.servers=kafka:9092
    group.id=connectd
    value.converter=JsonConverter
    value.converter.schemas.enable=false

    config.providers=dir
    config.providers.dir.param.allowed.paths=/secrets

    listeners=https://:8083
    listeners.https.ssl.keystore.key=${dir:/secrets/tls:tls.key}
    listeners.https.ssl.keystore.certificate.chain=${dir:/secrets/tls:tls.crt}
    listeners.https.ssl.truststore.location=/secrets/tls/ca.crt

    rest.auth.user.admin.password=${dir:/secrets/users:admin-password}
    rest.auth.user.admin.role=admin
    rest.auth.user.monitor.token=${dir:/secrets/users:monitor-token}
    rest.auth.user.monitor.role=read-only
---
apiVersion: apps/v1
kind: StatefulSet # for names that a certificate can hold; workers keep nothing on disk
metadata:
  name: connectd
spec:
  replicas: 3
  serviceName: connectd-workers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: connectd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: connectd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a service named connect would set CONNECT_* variables
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: connectd}
      containers:
        - name: worker
          image: registry.example.com/connectd:VERSION
          args: [worker, /etc/connectd/worker.properties, --log-format, json]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: CONNECT_REST_ADVERTISED_HOST_NAME
              value: $(POD_NAME).connectd-workers
            - name: GOMEMLIMIT
              value: 900MiB
          ports:
            - {name: https, containerPort: 8083}
          livenessProbe:
            httpGet: {path: /health/live, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          # /health/ready would take the API away just when a task needs mending.
          readinessProbe:
            httpGet: {path: /health, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A subPath mount would never see a secret change.
          volumeMounts:
            - {name: config, mountPath: /etc/connectd, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: users, mountPath: /secrets/users, readOnly: true}
            - {name: connectors, mountPath: /secrets/connectors, readOnly: true}
      volumes:
        - name: config
          configMap: {name: connectd}
        - name: tls
          secret: {secretName: connectd-tls}
        - name: users
          secret: {secretName: connectd-users}
        - name: connectors
          secret: {secretName: connectd-connectors, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: connectd
spec:
  selector: {app.kubernetes.io/name: connectd}
  ports:
    - {name: https, port: 8083, targetPort: https}
---
apiVersion: v1
kind: Service
metadata:
  name: connectd-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: connectd}
  ports:
    - {name: https, port: 8083, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: connectd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: connectd}
