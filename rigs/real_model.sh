#!/bin/bash
# Gates a real small model behind llama.cpp's server, through all three APIs. It keeps its tools and the
# model, about 1.5 GB, in .cache/real-model. Needs curl, and either llama-server or micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=$PWD/.cache/real-model
export PATH=$PATH:$cache/llama/bin
mkdir -p "$cache"

if ! command -v llama-server >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "Put llama.cpp's llama-server on PATH, or micromamba, which can install it." >&2
    exit 2
  fi
  micromamba create --quiet --yes --prefix "$cache/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi

if [[ ! -f $cache/model.gguf ]]; then
  .venv/bin/python -m venv --clear "$cache/venv"
  "$cache/venv/bin/pip" install --quiet --disable-pip-version-check gguf huggingface_hub ml_dtypes safetensors
  "$cache/venv/bin/hf" download HuggingFaceTB/SmolLM2-360M-Instruct --local-dir "$cache/source" \
    config.json model.safetensors tokenizer.json tokenizer_config.json
  "$cache/venv/bin/python" rigs/real_model/convert.py "$cache/source" "$cache/draft.gguf"
  mv "$cache/draft.gguf" "$cache/model.gguf"
fi

port=$(.venv/bin/python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
llama-server --host 127.0.0.1 --port "$port" --offline --model "$cache/model.gguf" --alias smollm2 \
  --ctx-size 2048 --parallel 1 --threads 1 --jinja --chat-template-file rigs/real_model/chat.jinja \
  >"$cache/server.log" 2>&1 &
server=$!
trap 'kill "$server"' EXIT
export LLAMA_URL=http://127.0.0.1:$port
curl --fail --silent --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors "$LLAMA_URL/health" >/dev/null

.venv/bin/pytest -q -s -p tests.conftest rigs/real_model/gate_test.py "$@"
