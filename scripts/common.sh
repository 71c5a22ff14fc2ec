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

# Short-lived and small: the quick compiler and the serial collector start soonest.
java=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xmx512m -cp "$kafka_jars/*"
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn)

require_kafka() {
    [[ -e $kafka_jars/.complete ]] || die "Kafka is not in $cache yet: run \`make deps-test\`"
}
