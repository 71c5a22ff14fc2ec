# Scales on lag. The cluster needs KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - scaled-object.yaml
patches:
  - target: {kind: StatefulSet}
    # Or each apply would undo the scaling.
    patch: |
      - op: remove
        path: /spec/replicas
