apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../base
nameSuffix: -main
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/component: main
patches:
  - target: {kind: StatefulSet}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [run, --lane, main]
