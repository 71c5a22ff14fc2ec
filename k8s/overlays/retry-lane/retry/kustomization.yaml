apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../base
nameSuffix: -retry
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/component: retry
patches:
  - target: {kind: StatefulSet}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [run, --lane, retry]
replicas:
  - {name: weir, count: 1}
