#!/bin/bash
# Installs the last commit as a user would, from a wheel and from a git URL, on the oldest and the newest
# Python. It uses each install outside the checkout, and weighs it. Needs git, and micromamba for a Python
# that is not on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
most_megabytes=80
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 XDG_CACHE_HOME=$scratch/cache

find_python() {
  local prefix=$checkout/.cache/python$1
  if "python$1" -c 'import ensurepip' 2>/dev/null; then
    command -v "python$1"
  else
    [[ -d $prefix ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "python=$1" >&2
    echo "$prefix/bin/python"
  fi
}

bytes() {
  du --summarize --bytes "$1" | cut -f1
}

use() {
  local bin=$1 status=0
  "$bin/gate" init
  "$bin/gate" record
  "$bin/gate" check --html report.html
  grep --quiet '<script' report.html
  "$bin/python" "$checkout/rigs/inspect_log.py" before.eval C
  "$bin/python" "$checkout/rigs/inspect_log.py" now.eval I
  "$bin/gate" compare --baseline before.eval --candidate now.eval --markdown comment.md || status=$?
  [[ $status == 1 ]] && grep --quiet 'refund-late' comment.md
}

git clone --quiet "$checkout" "$scratch/source"
python3 -m venv "$scratch/builder"
"$scratch/builder/bin/pip" wheel --no-deps --wheel-dir "$scratch" "$scratch/source"
declare -A sources=([wheel]=$(echo "$scratch"/*.whl) [git]=git+file://$scratch/source)

heavy=0
for version in 3.11 3.14; do
  python=$(find_python "$version")
  for source in wheel git; do
    home=$scratch/$version-$source
    "$python" -m venv "$home/venv"
    empty=$(bytes "$home/venv")
    "$home/venv/bin/pip" install "${sources[$source]}"
    added=$(($(bytes "$home/venv") - empty))
    git init --quiet "$home/project"
    (cd "$home/project"; use "$home/venv/bin" >"$home/output")
    echo "Python $version, from $source: works, and adds $(((added + 500000) / 1000000)) MB"
    ((added <= most_megabytes * 1000000)) || heavy=1
  done
done
((!heavy)) || { echo "That is over $most_megabytes MB." >&2; exit 1; }
