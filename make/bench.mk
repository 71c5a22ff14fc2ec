# The baseline is a program of its own, so that its memory holds nothing of the harness.
$(BUILD)/tests/bench/core_bench $(BUILD)/tests/bench/latency_bench: | $(BUILD)/tests/bench/bare_consumer

$(BUILD)/tests/bench/bare_consumer: $(BUILD)/obj/tests/bench/bare_consumer.o
	$(call step,LD) $(LINK) $^ $(LIBS) -o $@
