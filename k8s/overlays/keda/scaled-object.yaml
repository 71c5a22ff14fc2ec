apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir
spec:
  scaleTargetRef:
    kind: StatefulSet
    name: weir
  minReplicaCount: 2
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A removed pod's partitions wait out its session. That raises the lag, so go slowly.
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    # The retry topic has no trigger, since its records wait on purpose.
    - type: kafka
      metadata:
        bootstrapServers: kafka:9092
        consumerGroup: orders-service
        topic: orders
        lagThreshold: "10000"
        offsetResetPolicy: earliest
        # More pods do not move a watermark that one record holds.
        excludePersistentLag: "true"
