#!/usr/bin/env bash
# install-peers.sh [PART...]: what the real tests, the oracles and the benchmarks run against. It lands in ignored
# folders of the checkout. Each part is an `install_` function below; with none named, all that the tests need.
set -euo pipefail
cd "$(dirname "$0")/.."

python_environment() {
  [ -d "$1" ] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$2"
}

install_transformers() { python_environment .venv test/oracles/requirements.txt; }

# verifiers pins packages that the other oracles need at other versions.
install_verifiers() { python_environment .venv-verifiers test/oracles/requirements-verifiers.txt; }

# The newest, which verifiers cannot use.
install_renderers() { python_environment .venv-renderers bench/peers/requirements-renderers.txt; }

# Only their request and response types are read, so these are not installed.
install_server_wheels() {
  .venv/bin/pip download --quiet --no-deps --only-binary :all: --dest .cache/server-wheels vllm==0.36.0 sglang==1.0.1
}

install_llama_cpp() {
  [ -x .cache/llama.cpp/bin/llama-server ] ||
    micromamba create --yes --quiet --prefix .cache/llama.cpp --channel conda-forge 'llama.cpp=9222=cpu*'
}

# A Vulkan driver that runs on the CPU, for the WebGPU tests.
install_vulkan() {
  [ -e .cache/vulkan/lib/libvulkan_lvp.so ] ||
    micromamba create --yes --quiet --prefix .cache/vulkan --channel conda-forge mesa-lavapipe=26.2.3 libvulkan-loader
}

install_skyrl() {
  # SkyRL needs Python 3.12, and imports torch. The torch on PyPI would bring CUDA with it.
  # micromamba takes a prefix with no slash for the name of an environment under its own root.
  [ -x .venv-skyrl/bin/uv ] ||
    micromamba create --yes --quiet --prefix ./.venv-skyrl --channel conda-forge \
      python=3.12 'pytorch=2.13.0=cpu_generic*' pip uv=0.12
  .venv-skyrl/bin/pip install --quiet --no-compile --requirement test/oracles/requirements-skyrl.txt

  # The official Tinker SDK: the newest, which sends protobuf, and the last that sent JSON.
  for release in 0.43.0 0.24.1; do
    [ -d ".cache/tinker-sdk/$release" ] ||
      .venv-skyrl/bin/pip install --quiet --no-deps --target ".cache/tinker-sdk/$release" "tinker==$release"
  done
}

install_tokenizers() { npm ci --prefix test/oracles/tokenizers; }

install_agents() { npm ci --prefix test/real/agents --ignore-scripts; }

install_portkey() { npm ci --prefix bench/peers/portkey --ignore-scripts; }

# The other releases of Node that the package is tried on.
install_node() {
  for major in 22 24; do
    [ -x ".cache/node-$major/bin/node" ] ||
      micromamba create --yes --quiet --prefix ".cache/node-$major" --channel conda-forge "nodejs=$major"
  done
}

# debian_package COMMAND PACKAGE. These alone need root and land outside the checkout.
debian_package() {
  command -v "$1" >/dev/null || {
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" >/dev/null
  }
}

# A browser, for the dashboard.
install_chromium() { debian_package chromium chromium; }

# To watch a command's connections, in a network of its own.
install_strace() {
  debian_package strace strace
  debian_package ip iproute2
}

if [ $# -eq 0 ]; then
  install_verifiers &
  verifiers=$!
  install_transformers
  wait "$verifiers"
  set -- server_wheels llama_cpp vulkan skyrl tokenizers agents node chromium strace
fi
for part; do "install_$part"; done
