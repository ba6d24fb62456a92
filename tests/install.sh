#!/usr/bin/env bash
# Installs rhain outside the checkout in each of the ways given, or in all, and runs the storm example with it.
# `make test-install` calls this. All but the wheel build the last commit, and share the checkout's dependencies.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$project/target}")
export CARGO_TARGET_DIR
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

wheel() {
  python3 -m venv wheel
  wheel/bin/pip install --quiet "$project"/dist/*.whl
  [[ $("$CARGO_TARGET_DIR/venv/bin/auditwheel" show "$project"/dist/*.whl | xargs) == *"platform tag: manylinux_2_28_"* ]]
  old=$(echo "$CARGO_TARGET_DIR"/glibc/*/sysroot/lib64)
  "$old"/ld-linux-*.so.2 --library-path "$old:$CARGO_TARGET_DIR/glibc/lib" wheel/bin/rhain eval 'sample().to_netcdf("old.nc")'
}

pip() {
  python3 -m venv pip
  # pip must bring its own CMake.
  env -u CMAKE pip/bin/pip install --quiet "git+file://$project"
}

cargo_git() {
  # Cargo would take the checkout's builds of rhain's own crates for those of the commit, and build nothing.
  cargo clean --quiet --release --workspace --manifest-path "$project/Cargo.toml"
  cargo install --quiet --locked --root cargo_git --git "file://$project"
}

for way in ${*:-wheel cargo_git pip}; do
  "$way"
  rhain=$scratch/$way/bin/rhain
  "$rhain" new storms "$way-storms" > /dev/null
  (cd "$way-storms" && "$rhain" run make_data.rhai && "$rhain" run pipeline.yaml --output storms.csv --report report.html)
  [[ $(wc -l < "$way-storms/storms.csv") == 16 ]]
  [[ $way == cargo_git ]] || "$way/bin/python" -c 'import rhain; assert rhain.eval("sample().rain").sum() == 144'
  echo "$way works"
done
