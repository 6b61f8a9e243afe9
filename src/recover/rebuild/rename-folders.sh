#!/bin/sh
# Gives the folders of one log directory the names that the rebuilt metadata expects.
# Run it on each log directory of each broker while Kafka is stopped. It deletes nothing,
# and a second run does no harm.
set -eu

fail() {
    printf 'error: %s\n' "$1" >&2
    exit 1
}

move() {
    [ -d "./$1" ] || fail "$1 is not here any more; run rebuild-metadata again"
    mv "./$1" "./$2"
    printf 'renamed %s to %s\n' "$1" "$2"
}

set_aside() {
    [ -e "./$2" ] || move "$1" "$2"
}

restore() {
    if [ ! -e "./$2" ]; then
        move "$1" "$2"
    elif [ -e "./$1" ]; then
        fail "$2 is in the way of $1; run rebuild-metadata again"
    fi
}

[ $# -eq 1 ] && [ -f "$1/meta.properties" ] || fail "usage: sh rename-folders LOG_DIR"
cd -- "$1"

case $(sed -n 's/^directory\.id=//p' meta.properties | tr -d '\r') in
# CASES
*)
    for file in ./*/partition.metadata; do
        if [ -e "$file" ] && [ "$file" != ./__cluster_metadata-0/partition.metadata ]; then
            fail "rebuild-metadata did not read this directory, and a broker could destroy its records; run it again with this one too"
        fi
    done
    ;;
esac
