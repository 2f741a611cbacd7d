#!/usr/bin/env bash
# What `npm run test:real` and `npm run test:oracles` run against. Everything lands in ignored folders of the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

python_environment() {
  [ -d "$1" ] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$2"
}

# verifiers pins packages that the other oracles need at other versions.
python_environment .venv-verifiers test/oracles/requirements-verifiers.txt &
verifiers=$!
python_environment .venv test/oracles/requirements.txt
wait "$verifiers"

# Only their request and response types are read, so these are not installed.
.venv/bin/pip download --quiet --no-deps --only-binary :all: --dest .cache/server-wheels vllm==0.36.0 sglang==1.0.1

[ -x .cache/llama.cpp/bin/llama-server ] ||
  micromamba create --yes --quiet --prefix .cache/llama.cpp --channel conda-forge 'llama.cpp=9222=cpu*'

# A Vulkan driver that runs on the CPU, for the WebGPU tests.
[ -e .cache/vulkan/lib/libvulkan_lvp.so ] ||
  micromamba create --yes --quiet --prefix .cache/vulkan --channel conda-forge mesa-lavapipe=26.2.3 libvulkan-loader

# A browser, for the dashboard's test.
command -v chromium >/dev/null || {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
}

npm ci --prefix test/oracles/tokenizers
npm ci --prefix test/real/agents --ignore-scripts
