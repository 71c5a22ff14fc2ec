apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
spec:
  serviceName: weir
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weir
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # A Service's variables could be taken for overrides of weir's settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: weir
          image: weir
          command: [weir]
          args: [run]
          workingDir: /etc/weir
          env:
            - name: KAFKA_GROUP_INSTANCE_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: admin
              containerPort: 9464
          lifecycle:
            preStop:
              exec:
                command: [weir, drain]
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          # docs/kubernetes.md works this out.
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/weir, readOnly: true}
            - {name: run, mountPath: /run/weir}
      volumes:
        - name: config
          configMap: {name: weir}
        - name: secrets
          secret: {secretName: weir, optional: true, defaultMode: 0440}
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
