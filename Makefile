BUILD ?= build
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir
KAFKA_PREFIX ?= $(wildcard $(CACHE)/librdkafka-2.14)
PKG := PKG_CONFIG_PATH=$(KAFKA_PREFIX)/lib/pkgconfig pkg-config
CFLAGS ?= -O2 -g
FLAGS := -std=c11 -D_GNU_SOURCE -pthread -I. -Iruntime -Ihandlers -MMD -MP \
	-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla $(shell $(PKG) --cflags rdkafka) $(CFLAGS)
LIBS := $(shell $(PKG) --libs rdkafka inih jansson libxxhash) -lev -ldl -lm \
	$(if $(KAFKA_PREFIX),-Xlinker -rpath -Xlinker $(KAFKA_PREFIX)/lib)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $1))

all: $(BUILD)/weir $(patsubst %.c,$(BUILD)/%.so,$(wildcard handlers/*.c))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

$(BUILD)/libweir.a: $(call objects,runtime/*/*.c retry/*.c dlq/*.c)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/weir: $(BUILD)/obj/runtime/main.o $(BUILD)/libweir.a
	$(CC) $(FLAGS) $^ $(LIBS) -o $@

$(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -shared -fPIC -fvisibility=hidden $< -ljansson -o $@

$(BUILD)/tests/%_test: $(BUILD)/obj/tests/%_test.o $(call objects,tests/support/*.c) $(BUILD)/libweir.a
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $^ $(LIBS) $(shell pkg-config --libs check) -o $@

.SECONDARY:
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
