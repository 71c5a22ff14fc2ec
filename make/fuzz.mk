# make fuzz [FUZZ="config admin"] [RUNS=n] [SEED=n]. Each corpus grows in the build folder.
FUZZ ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
RUNS ?= 20000

$(BUILD)/tests/%_fuzz: $(BUILD)/obj/tests/%_fuzz.o $(BUILD)/libweir.a
	$(call step,LD) $(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

$(BUILD)/tests/fuzz/results_fuzz: $(call objects,handlers/http/results.c handlers/http/json_body.c)
$(BUILD)/tests/fuzz/results_fuzz: private LIBS := $(BUILD)/libweir.a $(LIBS)

fuzz-%: $(BUILD)/tests/fuzz/%_fuzz
	@mkdir -p $<.corpus
	@$< -runs=$(RUNS) -seed=$(or $(SEED),1) -timeout=10 -artifact_prefix=$<. $<.corpus \
		tests/fuzz/seeds/$* >$<.log 2>&1 || { tail -40 $<.log; exit 1; }
	@printf '%-14s %s\n' $* "$$(grep DONE $<.log)"

fuzz: deps-test
	@scripts/deps fuzz
	@$(MAKE) $(PARALLEL) --keep-going $(FUZZ:%=fuzz-%) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=fuzz

.PHONY: fuzz
