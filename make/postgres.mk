# The migrations are part of the binary.
$(BUILD)/obj/runtime/postgres/schema.o: $(wildcard sql/*.sql)
