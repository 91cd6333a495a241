# shellcheck shell=bash
# Installs the stack's servers, and the tools that the tests need, outside the checkout.

cache=${ANTECEDE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/antecede}

fail() {
  echo "error: $*" >&2
  exit 1
}

need() { command -v "$1" >/dev/null || fail "$1 is needed to install $2; install it, or start a Docker engine"; }

# The version of an image in the compose file, so that both ways run the same one.
version_of() { sed -n "s|^ *image: $1:\([0-9.]*\).*|\1|p" "$(dirname "${BASH_SOURCE[0]}")/../docker-compose.yml"; }

rabbitmq_version=$(version_of rabbitmq)
nats_version=$(version_of nats)
kafka_version=$(version_of apache/kafka)
jaeger_version=$(version_of jaegertracing/jaeger)
postgres_version=$(version_of postgres)
rabbitmq_home=$cache/rabbitmq-$rabbitmq_version
nats_home=$cache/nats-$nats_version
kafka_home=$cache/kafka-$kafka_version
kafka_tools_home=$cache/kafka-tools-$kafka_version
compose_home=$cache/compose-5
jaeger_home=$cache/jaeger-$jaeger_version
# PostgreSQL refuses to run as root, and no other user can reach root's home.
postgres_cache=$( ((EUID == 0)) && echo /var/cache/antecede || echo "$cache")
postgres_home=$postgres_cache/postgres-$postgres_version

# once DIR COMMAND...: fills DIR, unless an earlier run finished doing so.
once() {
  local home=$1
  shift
  [[ -f $home/.installed ]] && return
  echo "installing $(basename "$home")" >&2
  rm -rf "$home"
  "$@" >&2
  touch "$home/.installed"
}

from_conda() {
  need micromamba "${*:2}"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# Built inside a small module, because `go install` refuses modules that hold a `replace`.
from_go() (
  need go "$2"
  mkdir -p "$1" && cd "$1" || exit
  go mod init stack
  go get -tool "$2@$3"
  go build -ldflags '-s -w' -o "$4" "$2"
)

from_maven() (
  need mvn Kafka
  mkdir -p "$1" && cd "$1" || exit
  cat >pom.xml <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stack</groupId><artifactId>stack</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>$2</artifactId><version>$kafka_version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
  mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=libs
)

install_rabbitmq() { once "$rabbitmq_home" from_conda "$rabbitmq_home" "rabbitmq-server=$rabbitmq_version"; }
install_postgres() { once "$postgres_home" from_conda "$postgres_home" "postgresql=$postgres_version"; }
install_kafka() { once "$kafka_home" from_maven "$kafka_home" kafka_2.13; }
install_nats() {
  once "$nats_home" from_go "$nats_home" github.com/nats-io/nats-server/v2 "v$nats_version" nats-server
}
install_jaeger() {
  # Jaeger 2.N is published as version 1.(N + 63) of its Go module.
  local minor patch
  IFS=. read -r _ minor patch <<<"$jaeger_version"
  once "$jaeger_home" from_go "$jaeger_home" github.com/jaegertracing/jaeger/cmd/jaeger "v1.$((minor + 63)).$patch" jaeger
}

services=(rabbitmq nats kafka jaeger postgres)
install_servers() {
  local service
  for service in "${services[@]}"; do "install_$service"; done
}

# Compose itself, to read its file, and the tools that Kafka's image has.
install_compose() {
  once "$compose_home" from_conda "$compose_home" docker-compose=5
  once "$kafka_tools_home" from_maven "$kafka_tools_home" kafka-tools
}

# debian COMMAND PACKAGE...: installs packages unless the command is there, where that is ours to do.
debian() {
  command -v "$1" >/dev/null && return
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then fail "$1 is needed; on Debian, install: ${*:2}"; fi
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${@:2}" >&2
}

tests=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python_home=$cache/python-$(cksum <"$tests/interop/requirements.txt" | cut -d' ' -f1)

from_pypi() { python3 -m venv "$1" && "$1/bin/pip" install --quiet --requirement "$tests/interop/requirements.txt"; }

# The other languages' clients, and a browser.
install_test_tools() {
  debian make build-essential
  debian pkg-config pkg-config
  pkg-config --exists openssl zlib || debian 'the OpenSSL and zlib headers' libssl-dev zlib1g-dev
  debian openssl openssl
  debian python3 python3-venv
  debian javac default-jdk-headless
  debian mvn maven
  debian npm npm
  debian chromium chromium
  install_kafka
  once "$python_home" from_pypi "$python_home"
  npm --prefix "$tests/browser" ci --silent --no-audit --no-fund >&2
}
