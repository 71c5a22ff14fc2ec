# make simulate [SEEDS=n] [FIRST_SEED=n], or SEED=n to replay one seed with its log.
#
# The simulation links only the code that decides, which shows that it needs no adapter, no thread
# and no clock. scripts/mutants links its own copies against the same archive.
SIMULATION_OBJECTS := $(call objects,runtime/lane/*.c retry/*.c runtime/core/*.c \
	$(patsubst %,runtime/base/%.c,alloc builder error freelist hash_map heap histogram invariant json_search \
		raw_json strings text) \
	tests/support/sim/*.c tests/support/suite.c)

$(BUILD)/libsimulation.a: $(SIMULATION_OBJECTS) $(BUILD)/members make/simulation.mk
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $(SIMULATION_OBJECTS)

$(BUILD)/tests/unit/simulation_test: $(BUILD)/obj/tests/unit/simulation_test.o $(BUILD)/libsimulation.a
	$(call step,LD) $(LINK) $^ $(call pkg_config,--libs check libxxhash jansson) -o $@

simulate: deps
	@pkg-config --exists check || scripts/deps test
	@$(MAKE) $(PARALLEL) $(BUILD)/tests/unit/simulation_test
	@$(BUILD)/tests/unit/simulation_test

.PHONY: simulate
