# What the scripts share. Sourced, not run.
# shellcheck shell=bash disable=SC2034

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
kafka_version=4.1.1
kafka_jars=$cache/kafka-$kafka_version

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 1
}
