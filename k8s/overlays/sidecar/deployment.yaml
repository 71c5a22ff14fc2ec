apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
spec:
  serviceName: null
  podManagementPolicy: null
  template:
    spec:
      containers:
        - name: weir
          env:
            - {name: KAFKA_GROUP_INSTANCE_ID, $patch: delete}
        - name: app
          image: orders-app
          lifecycle:
            # The app gets its SIGTERM only after weir's last call. A named port would be looked up
            # in this container alone.
            preStop:
              httpGet: {path: /drained, port: 9464}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
