#!/usr/bin/env bash
# What `npm run test:real` and `npm run test:oracles` run against. It lands in ignored folders of the checkout.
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

npm ci --prefix test/oracles/tokenizers
npm ci --prefix test/real/agents --ignore-scripts

# A browser, for the dashboard's test. It comes last, since it alone needs root and lands outside the checkout.
command -v chromium >/dev/null || {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium >/dev/null
}
