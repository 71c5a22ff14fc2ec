# What needs libprotobuf and C++ is a shared object, which weir loads for its first Protobuf schema.
# It has no run path: it works with the system's libstdc++, and with the newer one that a Kafka
# client from conda-forge has loaded. It runs once for each schema, so it is not optimized.
PROTOBUF := $(BUILD)/handlers/protobuf.so
HANDLERS += $(PROTOBUF)
PROTOBUF_FLAGS = -std=c++17 -Iruntime $(CPPFLAGS) -U_FORTIFY_SOURCE \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags protobuf))
# Sanitizers slow the build, so only the fuzzer's has them. A C program lacks the last two.
PROTOBUF_SANITIZERS := $(if $(filter fuzz,$(SANITIZE)),$(SANITIZERS) -fno-sanitize=vptr \
	-fno-sanitize=function)

all: $(PROTOBUF)

$(BUILD)/obj/%.o: %.cc $(BUILD)/flags
	$(call step,CXX) $(CC) $(PROTOBUF_FLAGS) -Wall -Wextra -Wshadow -Wconversion \
		-Wno-missing-field-initializers $(if $(WERROR),-Werror) $(CFLAGS) -O0 -g1 \
		$(PROTOBUF_SANITIZERS) -fPIC -fvisibility=hidden -MMD -MP -c $< -o $@

$(PROTOBUF): $(BUILD)/obj/runtime/schema/protobuf/link.o
	$(call step,LD) $(LINK) -shared $(if $(SANITIZE),,-z defs) $< \
		$(shell pkg-config --libs protobuf) -lstdc++ -o $@

# A test program finds it as an installed weir does, in ../lib/weir.
$(BUILD)/tests/lib/weir: | $(PROTOBUF)
	@mkdir -p $(@D) && ln -sfn ../../handlers $@

$(UNIT_SUITES) $(INTEGRATION_SUITES) $(E2E_SUITES) $(BENCHES) \
	$(call programs,tests/fuzz/*_fuzz.c): | $(BUILD)/tests/lib/weir

tidy: $(patsubst %.cc,$(BUILD)/obj/%.tidy,$(filter %.cc,$(FILES)))

$(BUILD)/obj/%.tidy: %.cc $(BUILD)/obj/%.o .clang-tidy
	$(call step,TIDY) clang-tidy --quiet $< -- $(PROTOBUF_FLAGS) -fno-caret-diagnostics && touch $@

suites: $(BUILD)/tests/system/decode_protobuf

$(BUILD)/tests/system/decode_protobuf: $(BUILD)/obj/tests/system/protobuf/decode.o \
	$(BUILD)/libweir.a | $(BUILD)/tests/lib/weir
	$(call step,LD) $(LINK) $^ $(LIBS) -o $@
