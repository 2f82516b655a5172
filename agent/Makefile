# Builds all C code of the product: the core, the launcher and the core's unit tests. Maven and scripts/check-native
# run it. Each variant is one compiler with one set of flags, and has its own directory under BUILD_DIRECTORY.
#
#   core              the core, among the agent's classes; also writes ../compile_commands.json
#   layout            Layout.java, under LAYOUT_DIRECTORY
#   launcher          bin/stallwatch and the library that it preloads, in the collector's target directory
#   VARIANT           one variant of the core, such as x86_64, aarch64 or ppc64le
#   test-VARIANT      the unit tests of asan-ubsan, tsan or aarch64, with a simulated driver; test-watchdog needs none
#   print-cc-VARIANT  the compiler and its flags, quoted for a shell
#
# With PORTABLE=true, `core` and `launcher` build for a release: x86-64 and aarch64, with glibc 2.17.

BUILD_DIRECTORY ?= target/native
LAYOUT_DIRECTORY ?= ../core/target/generated-sources/layout
WARNINGS ?= -Wall -Wextra -Werror
LTO ?= -flto=auto

MAKEFLAGS += --no-builtin-rules --no-print-directory -j$(shell nproc)
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all core layout launcher print-imports always
all: core layout launcher

jdk := $(or $(JAVA_HOME),$(shell dirname "$$(dirname "$$(readlink -f "$$(command -v javac)")")"))
common_flags := -std=gnu11 -D_GNU_SOURCE -O2 -pthread $(WARNINGS) -I'$(jdk)/include' -I'$(jdk)/include/linux'
source_flags := -Isrc/main/c -DSW_SOURCES='"src/main/c"'
library_flags := -fPIC -fvisibility=hidden -fno-plt $(LTO)
section_flags := -ffunction-sections -fdata-sections -Wl,--gc-sections
launcher_flags := -DSMALL_JVM='"$(shell cat src/main/resources/io/stallwatch/bootstrap/small-jvm.flags)"'

# The compiler for the architecture $1, with the headers and libraries of glibc 2.17.
sysroot = ../.tools/sysroot-$1/$1-conda-linux-gnu/sysroot
portable_cc = $1-linux-gnu-gcc --sysroot=$(sysroot) -nostdinc \
  -isystem $(shell $1-linux-gnu-gcc -print-file-name=include) -isystem $(sysroot)/usr/include \
  -B$(sysroot)/usr/lib64 -L$(sysroot)/usr/lib64 -L$(sysroot)/lib64

portable_variants := x86_64 aarch64
library_variants := host $(portable_variants) ppc64le
variants := $(library_variants) asan-ubsan tsan watchdog reachability
cc.x86_64 = $(call portable_cc,x86_64)
cc.aarch64 = $(call portable_cc,aarch64)
cc.ppc64le = powerpc64le-linux-gnu-gcc
cc.asan-ubsan = $(CC) -g -fsanitize=address,undefined -fno-sanitize-recover=all
cc.tsan = $(CC) -g -fsanitize=thread
flags.watchdog := -O0 -fsanitize=undefined -fno-sanitize-recover=all $(section_flags)
# The linker would keep each destructor, which no signal handler reaches.
flags.reachability := -Ddestructor=unused -fPIC -fvisibility=hidden $(section_flags)

# These functions take a variant as $1.
cc = $(or $(cc.$1),$(CC)) $(common_flags)
core_cc = $(cc) $(source_flags) $(if $(filter $1,$(library_variants)),$(library_flags),$(flags.$1))
objects = $(2:%.c=$(BUILD_DIRECTORY)/$1/%.o)
architecture = $(if $(filter $1,host),$(shell uname -m),$1)

# Quotes $1 for the shell.
quote = '$(subst ','\'',$1)'
# Moves $@.new to $@ only if they differ, so that nothing that depends on an unchanged $@ is rebuilt.
replace_if_changed = if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

core_sources := $(sort $(wildcard src/main/c/*/*.c))
# The core without its entry points from a JVM and from the dynamic loader.
standalone_sources := $(filter-out src/main/c/jvm/% %/preload.c %/libc_interposers.c,$(core_sources))
# The detectors and the policy are linked without the rest of the core, so they cannot raise incidents or start threads.
watchdog_test_sources := $(wildcard src/test/c/watchdog/*.c $(patsubst %,src/main/c/%.c, \
  $(addprefix watchdog/,*_detector *_timer* *_tracker *_progress *_policy host_activity resource_usage stream_dependencies) \
  util/base util/files util/string_buffer probe/streams))
simulator_sources := $(wildcard ../it-tests/src/main/c/sim/*.c)
launcher_source := ../collector/src/main/c/stallwatch.c
shipped_variants := $(if $(filter true,$(PORTABLE)),$(portable_variants),host)

define variant_rules
$(BUILD_DIRECTORY)/$1/%.o: %.c $(BUILD_DIRECTORY)/$1/configuration
	@mkdir -p $$(@D)
	$$(call core_cc,$1) -MMD -MP -c $$< -o $$@
$(call objects,$1,src/main/c/python/python.c): $(wildcard src/main/c/python/*.py)
$(BUILD_DIRECTORY)/$1/libstallwatch.so: $(call objects,$1,$(core_sources))
$(BUILD_DIRECTORY)/$1/test: $(call objects,$1,$(if $(filter $1,watchdog),$(watchdog_test_sources), \
  $(standalone_sources) src/test/c/core_test.c))
.PHONY: $1 test-$1
$1: $(BUILD_DIRECTORY)/$1/libstallwatch.so
test-$1: $(BUILD_DIRECTORY)/$1/test $(if $(filter $1,watchdog),,$(BUILD_DIRECTORY)/$1/libcuda.so.1)
endef
$(foreach variant,$(variants),$(eval $(call variant_rules,$(variant))))
-include $(wildcard $(BUILD_DIRECTORY)/*/src/*/c/*.d $(BUILD_DIRECTORY)/*/src/*/c/*/*.d)

# A variant is rebuilt when its compiler, its flags, the list of sources or this file changes.
$(BUILD_DIRECTORY)/%/configuration: always
	@mkdir -p $(@D)
	@{ echo $(call quote,$(call core_cc,$*) $(launcher_flags) $(core_sources)); \
	  $(or $(cc.$*),$(CC)) --version; cat Makefile; } >$@.new
	@$(replace_if_changed)

# -z now: lazy binding in a signal handler, or during termination, would enter the dynamic loader.
$(BUILD_DIRECTORY)/%/libstallwatch.so:
	$(call core_cc,$*) -shared -Wl,-z,defs,-z,now,-z,nodelete,-z,noexecstack $^ -o $@ -ldl
	$(if $(filter $*,$(portable_variants)),@$(require_glibc_2_17))

require_glibc_2_17 = \
  newest=$$({ readelf -V $@; echo GLIBC_2.17; } | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1); \
  [ $$newest = GLIBC_2.17 ] || { echo "$@ needs $$newest" >&2; exit 1; }

core_prefix := target/classes/io/stallwatch/jni/libstallwatch
core: $(shipped_variants) ../compile_commands.json
	@mkdir -p $(dir $(core_prefix)) && rm -f $(core_prefix)-*.so
	$(foreach variant,$(shipped_variants), \
	  cp -p $(BUILD_DIRECTORY)/$(variant)/libstallwatch.so $(core_prefix)-$(call architecture,$(variant)).so &&) true

layout_class := $(LAYOUT_DIRECTORY)/io/stallwatch/record/Layout.java
layout: $(layout_class)
$(layout_class): $(BUILD_DIRECTORY)/generate_layout always
	@mkdir -p $(@D)
	$< >$@.new
	@$(replace_if_changed)
$(BUILD_DIRECTORY)/generate_layout: src/build/generate_layout.c $(wildcard src/main/c/record/layout*.h)
	@mkdir -p $(@D)
	$(call cc,host) $(source_flags) $< -o $@

$(BUILD_DIRECTORY)/%/stallwatch: $(launcher_source) $(BUILD_DIRECTORY)/%/configuration
	$(call cc,$*) $(launcher_flags) $< -o $@

# An empty library that names the core as its auxiliary filter. RuntimeFileCache.java gives the reason.
$(BUILD_DIRECTORY)/%/libstallwatch-preload.so: $(BUILD_DIRECTORY)/%/configuration
	$(or $(cc.$*),$(CC)) -shared -nostdlib -xc /dev/null -o $@ \
	  -Wl,-z,noexecstack,--auxiliary='$$ORIGIN/libstallwatch-ahead-of-libasan.so'

launcher_prefix := ../collector/target/native/stallwatch
preload_prefix := ../collector/target/classes/io/stallwatch/collector/libstallwatch-preload
launcher: $(foreach file,stallwatch libstallwatch-preload.so,$(shipped_variants:%=$(BUILD_DIRECTORY)/%/$(file)))
	@mkdir -p $(dir $(launcher_prefix) $(preload_prefix)) && rm -f $(launcher_prefix)-* $(preload_prefix)-*.so
	$(foreach variant,$(shipped_variants), \
	  cp -p $(BUILD_DIRECTORY)/$(variant)/stallwatch $(launcher_prefix)-$(call architecture,$(variant)) && \
	  cp -p $(BUILD_DIRECTORY)/$(variant)/libstallwatch-preload.so $(preload_prefix)-$(call architecture,$(variant)).so &&) true

$(BUILD_DIRECTORY)/%/test:
	$(call core_cc,$*) $^ -o $@ -ldl

$(BUILD_DIRECTORY)/%/libcuda.so.1: $(simulator_sources) $(wildcard ../it-tests/src/main/c/*.h ../it-tests/src/main/c/sim/*.h) \
  $(BUILD_DIRECTORY)/%/configuration
	$(call cc,$*) -fPIC -shared -Wl,-Bsymbolic,-soname,libcuda.so.1 $(simulator_sources) -o $@

# Prints the external symbols that the core's FUNCTIONS can reach. Nothing is exported, so the linker discards all other code.
print-imports: $(call objects,reachability,$(standalone_sources))
	@echo '{ local: *; };' >$(BUILD_DIRECTORY)/reachability/hide.map
	@$(call core_cc,reachability) -shared -nostartfiles -Wl,--version-script=$(BUILD_DIRECTORY)/reachability/hide.map \
	  $(FUNCTIONS:%=-Wl,--require-defined=%) $^ -o $(BUILD_DIRECTORY)/reachability/reachable.so
	@nm -D --undefined-only --just-symbols $(BUILD_DIRECTORY)/reachability/reachable.so | sed 's/@.*//'

print-cc-%:
	@printf '%s\n' $(call quote,$(call cc,$*))

json_string = "$(subst ",\",$(subst \,\\,$1))"
compile_command = {"directory": $(call json_string,$(CURDIR)), "file": "@FILE@", \
  "command": $(call json_string,$(call cc,host) $(source_flags) $(launcher_flags) -c @FILE@)},
../compile_commands.json: always
	@format=$(call quote,$(subst @FILE@,%s,$(subst %,%%,$(subst \,\\,$(compile_command))))); \
	for file in $(core_sources) $(wildcard src/build/*.c src/test/c/*.c src/test/c/*/*.c) $(launcher_source); do \
	  printf "$$format\n" $$file $$file; \
	done | sed '1s/^/[/; $$s/,$$/]/' >$@.new
	@$(replace_if_changed)
