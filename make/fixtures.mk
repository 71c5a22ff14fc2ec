# A plugin of each released version, built against the header of its time and nothing else.
FIXTURE_PLUGINS := $(call plugins,tests/fixtures/*/plugin.c)
unit-suites: $(FIXTURE_PLUGINS)

$(FIXTURE_PLUGINS): $(BUILD)/%.so: %.c
	$(call step,CC) $(CC) -shared -fPIC $< -o $@
