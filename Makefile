# Every target installs what it is missing. CMake does the building.
BUILD := build
VENV := $(BUILD)/venv
SANITIZED := $(BUILD)/sanitized
THREADS := $(BUILD)/threads
WERROR ?= OFF
PREFIX ?= /usr/local

WITH := scripts/with-packages.sh
INSTALL := $(WITH) scripts/install-packages.sh
PYTEST := $(WITH) $(VENV)/bin/pytest -q -n auto --maxprocesses 8 --dist loadfile
CONFIGURE := $(WITH) cmake -S . -G Ninja --log-level=WARNING -DCONCH_WERROR=$(WERROR)

.PHONY: all run install dist test test-full test-threads test-gpu gpu-kit soak lint bench clean libraries onnxruntime test-tools
.NOTPARALLEL:

all: libraries onnxruntime
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) -B $(BUILD) -DCONCH_TESTS=OFF
	@$(WITH) cmake --build $(BUILD) --target conch libconch

run: all
	@examples/serve.sh $(BUILD)/conch $(ARGS)

install: all
	@$(WITH) cmake --build $(BUILD) --target manual_page
	@$(WITH) cmake --install $(BUILD) --strip --prefix $(PREFIX)
	@test -n "$(DESTDIR)" || ldconfig 2>/dev/null || true

dist: onnxruntime
	@scripts/dist/make.sh $(BUILD)/dist $(BUILD)/onnxruntime

test: test-tools
	@$(WITH) cmake --build $(BUILD) --target all manual_page
	@$(WITH) ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel 2
	@$(PYTEST)

test-full: test-threads dist
	@$(INSTALL) oclgrind
	@$(WITH) cmake --build $(BUILD) --target all benchmarks
	@$(INSTALL) clang libclang-rt-dev
	@$(CONFIGURE) -B $(BUILD)/fuzz -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_COMPILER=clang -DCONCH_PTX=OFF \
	  -DCONCH_WERROR=OFF -DCONCH_SANITIZE=address,fuzzer-no-link
	@$(WITH) cmake --build $(BUILD)/fuzz --target conch-fuzz
	@$(WITH) scripts/make-venv.sh $(VENV) tests/full-requirements.txt
	@$(PYTEST) -m full
	@$(CONFIGURE) -B $(SANITIZED) -DCMAKE_BUILD_TYPE=Debug -DCONCH_SANITIZE=address,undefined
	@ln -sfn ../onnxruntime $(SANITIZED)/onnxruntime
	@$(WITH) cmake --build $(SANITIZED)
	@$(WITH) ctest --test-dir $(SANITIZED) --output-on-failure --no-tests=error --parallel 2
	@CONCH_BUILD=$(SANITIZED) $(PYTEST) tests/server tests/triton tests/client tests/text \
	  tests/cli/test_generate.py tests/backends/llm/test_files.py tests/backends/llm/test_stateful.py \
	  tests/backends/trigger/test_expressions.py tests/backends/trigger/test_paths.py

test-threads: test-tools
	@$(CONFIGURE) -B $(THREADS) -DCMAKE_BUILD_TYPE=Debug -DCONCH_SANITIZE=thread -DCONCH_PTX=OFF
	@ln -sfn ../onnxruntime $(THREADS)/onnxruntime
	@$(WITH) cmake --build $(THREADS) --target concurrent_tests conch conch-with-probe client_drive_tool
	@$(WITH) ctest --test-dir $(THREADS) -L concurrent --output-on-failure --no-tests=error --parallel 2
	@CONCH_BUILD=$(THREADS) TSAN_OPTIONS=halt_on_error=1:suppressions=$(CURDIR)/tests/support/unseen-locks.txt \
	  $(PYTEST) -k 'not stalled_reader_gives_up' tests/cli/test_commands.py \
	  $(addprefix tests/server/test_,grpc.py http.py keepalive.py slots.py streams.py tls.py) \
	  $(addprefix tests/triton/test_,ensembles.py model_control.py scheduling.py sequences.py) \
	  tests/client/test_failover.py

test-gpu: gpu-kit
	@$(VENV)/bin/python $(BUILD)/gpu-kit/run.py $(ONLY)

gpu-kit: test-tools
	@$(WITH) $(VENV)/bin/python scripts/gpu_kit/pack.py $(BUILD) $(BUILD)/gpu-kit

soak: test-tools
	@$(WITH) cmake --build $(BUILD) --target conch conch-with-probe
	@PYTHONPATH=tests $(WITH) $(VENV)/bin/python scripts/soak/soak.py $(ARGS)

lint: test-tools
	@$(INSTALL) clang-format clang-tidy
	@$(WITH) scripts/lint.sh $(BUILD)

bench: all
	@$(INSTALL) python3-dev && $(CONFIGURE) -B $(BUILD) -DCONCH_PYTHON=ON
	@$(WITH) cmake --build $(BUILD) --target benchmarks conch_python
	@CONCH_BUILD=$(abspath $(BUILD)) $(WITH) bench/run.sh $(ONLY)

clean:
	rm -rf $(BUILD)

libraries:
	@$(INSTALL) gcc libc6-dev cmake ninja-build pkg-config \
	  libexpat1-dev libjansson-dev libnghttp2-dev libpcre2-dev libssl-dev libutf8proc-dev libuv1-dev \
	  libxxhash-dev zlib1g-dev

onnxruntime:
	@$(INSTALL) python3 python3-pip-whl && $(WITH) scripts/fetch-onnxruntime.sh $(BUILD)/onnxruntime \
	  || echo "warning: without ONNX Runtime, ONNX models will not load" >&2

test-tools: libraries onnxruntime
	@$(INSTALL) libcmocka-dev libsimde-dev libgomp1 g++ ocl-icd-libopencl1 pocl-opencl-icd \
	  curl haproxy python3-dev
	@$(INSTALL) chromium || echo "warning: without Chromium, the test of the report in a browser is skipped" >&2
	@$(WITH) scripts/make-venv.sh $(VENV) tests/requirements.txt
	@$(CONFIGURE) -B $(BUILD) -DCONCH_TESTS=ON -DCONCH_PYTHON=ON \
	  -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
