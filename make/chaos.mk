# make chaos [SEED=7 or 1-30] [MINUTES=2], and make soak [MINUTES=20]; see docs/evidence.md.
chaos soak: deps-test
	@$(MAKE) $(PARALLEL) all $(BUILD)/tests/plugins/chaos.so
	@BUILD=$(BUILD) scripts/chaos $@ $(if $(SEED),--seeds $(SEED)) $(if $(MINUTES),--minutes $(MINUTES))

# weir with one file replaced, which comes before the library and so wins.
%/mutant: %/mutant.c $(BUILD)/obj/runtime/main.o $(BUILD)/libweir.a
	$(LINK) $(SOURCE_FLAGS) $^ $(LIBS) -o $@

.PHONY: chaos soak
