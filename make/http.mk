# The HTTP handler is a plugin of several files. It misbehaves on purpose nowhere, so it is
# sanitized along with weir.
HTTP_OBJECTS := $(patsubst %.c,$(BUILD)/pic/%.o,$(wildcard handlers/http/*.c) \
	$(patsubst %,runtime/base/%.c,alloc base64 builder error raw_json text) runtime/config/units.c)
HANDLERS += $(BUILD)/handlers/http.so

all: $(BUILD)/handlers/http.so

$(BUILD)/pic/%.o: %.c $(BUILD)/flags
	$(call step,CC) $(COMPILE) $(SANITIZERS) -fPIC -c $< -o $@

$(BUILD)/handlers/http.so: $(HTTP_OBJECTS)
	$(call step,LD) $(LINK) -shared $(if $(SANITIZE),,-z defs) $^ $(LIBS) -o $@

-include $(HTTP_OBJECTS:.o=.d)
