# Installs what helm_test and kubernetes_test need, and builds the image's files. Sourced, not run.
# shellcheck shell=bash
# shellcheck source=scripts/common.sh
source scripts/common.sh

scripts/deps programs bwrap=bubblewrap promtool=prometheus
scripts/deps conda kubernetes kubernetes-server kubernetes-client etcd kustomize
scripts/deps conda helm kubernetes-helm
scripts/deps conda python-lint ruff mypy
command -v go >/dev/null || scripts/deps conda go go go-nocgo
PATH=$cache/kubernetes/bin:$cache/helm/bin:$PATH:$cache/python-lint/bin:$cache/go/bin

module_folder() {
    go mod download -json "$1" | sed -n 's/.*"Dir": "\(.*\)",/\1/p'
}

# The operators' own definitions of their kinds.
keda=$(module_folder github.com/kedacore/keda/v2@v2.17.2)/config/crd/bases
operator=$(module_folder github.com/prometheus-operator/prometheus-operator@v0.85.0)
monitoring=$operator/example/prometheus-operator-crd/monitoring.coreos.com
export DEFINITIONS=$keda/keda.sh_scaledobjects.yaml,${monitoring}_podmonitors.yaml,${monitoring}_prometheusrules.yaml
export PYTHONPATH=tests/system/watching

keep_packages_to_myself
make image-root "BUILD=${BUILD:-build}"
