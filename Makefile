# Needs Rust, a C compiler, make and Python. See the README.
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
RHAIN := $(TARGET)/release/rhain
PYTHON ?= python3
# A profile of its own would build NetCDF and HDF5 a second time. So tests change the release profile for rhain's own crates,
# and put their program apart, where no benchmark takes it for the real one.
QUICK := --release --locked --config .cargo/quick.toml --config 'build.build-dir="$(TARGET)"' --target-dir "$(TARGET)/quick"

# The static NetCDF needs CMake 3.26. Without one on the PATH, CMake's own wheel goes into the build folder.
HAS_CMAKE := $(shell cmake --version 2>/dev/null | awk 'NR == 1 { split($$3, v, "."); print (v[1] > 3 || v[1] == 3 && v[2] >= 26) }')
ifneq ($(HAS_CMAKE),1)
export CMAKE := $(TARGET)/cmake/cmake/data/bin/cmake
TOOLS := $(CMAKE)
endif

.PHONY: build demo test test-engine lint test-peers test-install install wheel lambda site

build: $(TOOLS)
	cargo build --release --locked

demo: build
	cd examples/storms && "$(RHAIN)" run make_data.rhai
	"$(RHAIN)" run examples/storms/pipeline.yaml --output examples/storms/data/storms.csv --report examples/storms/data/report.html

# `make test ONLY=sandbox` runs the tests whose names hold that word.
test: $(TOOLS)
	cargo test $(QUICK) -- $(ONLY)

# The engine's own tests, which need neither NetCDF nor Rhai.
test-engine:
	cargo test $(QUICK) --package rhain-engine $(ONLY)

lint: $(TOOLS) $(TARGET)/venv/ready
	cargo fmt --all --check
	cargo clippy $(QUICK) --all-targets -- -D warnings
	"$(TARGET)/venv/bin/ruff" check .
	"$(TARGET)/venv/bin/ruff" format --check .
	"$(TARGET)/venv/bin/mypy" benches deploy python

# Against xarray, MetPy and other peers, and against real servers. docs/developing.md says what these need.
test-peers: build wheel
	RHAIN="$(RHAIN)" PATH="$(TARGET)/venv/bin:$$PATH" pytest tests/peers $(PYTEST_FLAGS)

test-install: wheel
	tests/install.sh $(WAYS)

# For any Linux with glibc 2.28 or later. `pip wheel .` makes one for this machine alone, and needs no micromamba.
wheel: $(TOOLS) $(TARGET)/venv/ready $(TARGET)/glibc/ready
	rm -f dist/*.whl
	RHAIN_GLIBC_2_28="$$(echo "$(TARGET)"/glibc/*/sysroot)" "$(TARGET)/venv/bin/hatchling" build --target wheel
	"$(TARGET)/venv/bin/pip" install --quiet --no-deps --force-reinstall dist/*.whl

# The wheel's command needs only glibc 2.28, and Amazon Linux 2023 has 2.34.
lambda: wheel
	$(PYTHON) deploy/lambda_zip.py dist/*.whl dist/rhain.zip

# The manual as a site. A link to a page, a picture or a heading that is not there fails the build. No other site is asked.
site: $(TARGET)/book-tools/ready
	"$(TARGET)/book-tools/bin/mdbook" build --dest-dir "$(TARGET)/site"
	"$(TARGET)/book-tools/bin/lychee" --offline --include-fragments --no-progress --root-dir "$(TARGET)/site" "$(TARGET)/site/**/*.html"

install: $(TOOLS)
	cargo install --locked --path . --target-dir "$(TARGET)"

$(TARGET)/cmake/cmake/data/bin/cmake:
	$(PYTHON) -m pip install --quiet --target "$(TARGET)/cmake" 'cmake>=3.26'

$(TARGET)/glibc/ready:
	micromamba create --yes --quiet --prefix "$(TARGET)/glibc" --channel conda-forge sysroot_linux-64=2.28 libstdcxx
	touch "$@"

$(TARGET)/book-tools/ready:
	micromamba create --yes --quiet --prefix "$(TARGET)/book-tools" --channel conda-forge mdbook=0.5 lychee=0.23
	touch "$@"

$(TARGET)/venv/ready: tests/peers/requirements.txt
	$(PYTHON) -m venv --clear "$(TARGET)/venv"
	"$(TARGET)/venv/bin/pip" install --quiet --requirement $<
	@# Its server needs Python 3.12. The tests use only its client.
	"$(TARGET)/venv/bin/pip" install --quiet --no-deps --ignore-requires-python open-climate-service==0.1.0
	touch "$@"
