#!/usr/bin/env bash
# A SkyRL server on loopback, with its JAX back end on the CPU. scripts/install-peers.sh installs it.
# Usage: bash scripts/start-skyrl.sh MODEL [PORT [STATE_FOLDER]]
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
model="${1:?Give a hub id or a model folder, and optionally a port and a folder for checkpoints.}"
port="${2:-8000}"
state="${3:-$root/.cache/skyrl}"
environment="$root/.venv-skyrl"

[ -x "$environment/bin/uv" ] || { echo "SkyRL is not installed. Run: bash scripts/install-peers.sh" >&2; exit 1; }
[ ! -d "$model" ] || model="$(cd "$model" && pwd)"
mkdir -p "$state"
state="$(cd "$state" && pwd)"

export PATH="$environment/bin:$PATH" UV_PYTHON="$environment/bin/python" UV_OFFLINE=1
export HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1 OTEL_SDK_DISABLED=true TINKER_TELEMETRY=0 JAX_PLATFORMS=cpu
export JAX_COMPILATION_CACHE_DIR="$root/.cache/jax" JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0

# JAX compiles once for each shape, so batches have fixed sizes.
config='{"max_lora_adapters": 8, "max_lora_rank": 16, "train_micro_batch_size": 1, "sample_max_num_sequences": 4}'

# SkyRL starts its engine by repeating its parent's command line, which must be `uv run`.
exec uv run --no-project -m skyrl.tinker.api --backend jax --base-model "$model" --backend-config "$config" \
  --host 127.0.0.1 --port "$port" --database-url "sqlite:///$state/tinker.db" --checkpoints-base "$state/checkpoints"
