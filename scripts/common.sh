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

# fill_cache FOLDER FETCH [ARGUMENT...]: runs `FETCH FOLDER ARGUMENT...` unless an earlier run got to
# the end.
fill_cache() {
    [[ ! -e $1/.complete ]] || return 0
    mkdir -p "$cache"
    (
        flock 9
        [[ -e $1/.complete ]] || { rm -rf "$1" && "$2" "$1" "${@:3}" && touch "$1/.complete"; }
    ) 9>"$cache/lock"
}

# need_conda FOLDER PROGRAM PACKAGE...: takes the packages from conda-forge unless the program is here.
need_conda() {
    if ! command -v "$2" >/dev/null; then
        "$scripts/deps" conda "$1" "${@:3}"
        PATH=$PATH:$cache/$1/bin
    fi
}

# For a script that makes packages and then uses them: each `make` fills their one tree afresh.
keep_packages_to_myself() {
    mkdir -p "${BUILD:-build}"
    exec {packages_lock}>"${BUILD:-build}/packages.lock"
    flock "$packages_lock"
}
