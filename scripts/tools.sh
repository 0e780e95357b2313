# shellcheck shell=bash
# Sourced by the other scripts: finds or installs their tools, outside the clone.

TOOLS="${METERGATE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/metergate}"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$TOOLS/target}"
export PATH="$TOOLS/venv/bin:$PATH"
export NODE_PATH="$TOOLS/node_modules"
mkdir -p "$TOOLS"

die() {
    echo "error: $*" >&2
    exit 1
}

need_debian_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null || die "this script installs Debian packages: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

need_python_packages() {
    if [[ ! -x "$TOOLS/venv/bin/pip" ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_debian_packages python3-venv
        python3 -m venv "$TOOLS/venv"
    fi
    "$TOOLS/venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# From conda-forge if micromamba is there, since building one takes many minutes.
need_cargo_tool() {
    local prefix="$TOOLS/$1-$2"
    export PATH="$prefix/bin:$PATH"
    if [[ -x "$prefix/bin/$1" ]]; then
        return
    elif command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$prefix" -c conda-forge "$1=$2"
    else
        cargo install --locked --root "$prefix" --version "$2" "$1"
    fi
}

need_npm_package() {
    [[ -d "$NODE_PATH/$1" ]] && grep -q "\"version\": \"$2\"" "$NODE_PATH/$1/package.json" && return 0
    command -v npm >/dev/null || need_debian_packages npm
    npm install --silent --ignore-scripts --prefix "$TOOLS" "$1@$2"
}

need_web_packages() {
    [[ ! web/node_modules/.package-lock.json -nt web/package-lock.json ]] || return 0
    command -v npm >/dev/null || need_debian_packages npm
    (cd web && npm ci --silent)
}

# Apache publishes Kafka as jars. This adds the commands of its download, and puts them on the PATH.
need_kafka() {
    local version=${KAFKA_VERSION:-4.4.0} name class
    export KAFKA_HOME="$TOOLS/kafka-$version"
    export PATH="$KAFKA_HOME/bin:$PATH"
    command -v java >/dev/null || need_debian_packages default-jre-headless
    if [[ ! -d "$KAFKA_HOME/libs" ]]; then
        command -v mvn >/dev/null || need_debian_packages maven
        mvn --batch-mode --quiet --file tests/peers/kafka-pom.xml dependency:copy-dependencies \
            -Dkafka.version="$version" -DoutputDirectory="$KAFKA_HOME/download"
        mv "$KAFKA_HOME/download" "$KAFKA_HOME/libs"
    fi
    # These options make a small broker start quickly.
    local java='java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData'
    mkdir -p "$KAFKA_HOME/bin"
    while read -r name class; do
        [[ ! -x $KAFKA_HOME/bin/kafka-$name.sh ]] || continue
        printf '#!/bin/sh\nexec %s -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp %q %s "$@"\n' \
            "$java" "$KAFKA_HOME/libs/*" "$class" | install /dev/stdin "$KAFKA_HOME/bin/kafka-$name.sh"
    done <<'CLASSES'
server-start kafka.Kafka
storage kafka.tools.StorageTool
topics org.apache.kafka.tools.TopicCommand
acls org.apache.kafka.tools.AclCommand
configs org.apache.kafka.tools.ConfigCommand
console-consumer org.apache.kafka.tools.consumer.ConsoleConsumer
console-producer org.apache.kafka.tools.ConsoleProducer
CLASSES
}

need_iotdb() {
    local version=2.0.12
    export IOTDB_JARS="$TOOLS/iotdb-$version"
    command -v javac >/dev/null || need_debian_packages default-jdk-headless
    [[ ! -d $IOTDB_JARS ]] || return 0
    command -v mvn >/dev/null || need_debian_packages maven
    mvn --batch-mode --quiet --file tests/peers/iotdb-pom.xml dependency:copy-dependencies \
        -Diotdb.version="$version" -DoutputDirectory="$IOTDB_JARS.download"
    mv "$IOTDB_JARS.download" "$IOTDB_JARS"
}

# Prints "target runner architecture" for each target in cross.toml, or for those named by their
# target or architecture.
chosen_targets() {
    python3 - "$@" <<'PYTHON'
import sys, tomllib

with open("cross.toml", "rb") as file:
    targets = tomllib.load(file)["target"]
by_architecture = {it["architecture"]: name for name, it in targets.items()}
for name in sys.argv[1:] or targets:
    name = by_architecture.get(name, name)
    if name not in targets:
        known = ", ".join(f"{target} ({short})" for short, target in by_architecture.items())
        sys.exit(f"error: cross.toml has no target {name}; it has {known}")
    print(name, targets[name]["runner"], targets[name]["architecture"])
PYTHON
}
