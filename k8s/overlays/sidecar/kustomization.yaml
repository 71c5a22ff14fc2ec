# weir beside an HTTP app. A Deployment's pod names change, so there are no static ids.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
configMapGenerator:
  - name: weir
    behavior: replace
    files:
      - runtime.conf
    options:
      disableNameSuffixHash: true
patches:
  - target: {kind: StatefulSet}
    path: deployment.yaml
    options: {allowKindChange: true}
