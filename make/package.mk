VERSION := $(shell sed -n 's/.*WEIR_RELEASE "\(.*\)"/\1/p' runtime/base/version.h)
INTO = $(DESTDIR)$(PREFIX)

# $(call fill,TEMPLATE,FILE under the prefix)
fill = sed -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@VERSION@|$(VERSION)|g' $1 | \
	install -D -m 644 /dev/stdin '$(INTO)/$2'

$(BUILD)/weir.1: $(BUILD)/weir packaging/man-page
	$(call step,MAN) packaging/man-page $< >$@

install: all $(BUILD)/weir.1
	install -D $(BUILD)/weir '$(INTO)/bin/weir'
	install -D -m 644 -t '$(INTO)/lib/weir' $(HANDLERS)
	install -D -m 644 -t '$(INTO)/include' handlers/weir.h
	install -D -m 644 -t '$(INTO)/share/weir/sql' sql/*.sql
	install -D -m 644 -t '$(INTO)/share/weir/examples' handlers/orders.*
	install -D -m 644 -t '$(INTO)/share/doc/weir' README.md CHANGELOG.md
	install -D -m 644 -t '$(INTO)/share/doc/weir/docs' docs/*
	install -D -m 644 -t '$(INTO)/share/man/man1' $(BUILD)/weir.1
	@$(call fill,packaging/weir.pc,lib/pkgconfig/weir.pc)
	@$(call fill,packaging/weir.service,lib/systemd/system/weir.service)
	@$(call fill,-f packaging/runtime.conf.sed -e 's|@PREFIX@|$(PREFIX)|' runtime.conf,share/weir/runtime.conf)
	@$(if $(KAFKA_PREFIX),echo 'This weir loads its Kafka client from $(KAFKA_PREFIX).' \
		'Whoever runs it must be able to read that; docs/install.md has other ways.')

# A package depends on the system's libraries alone.
deb:
	@KAFKA_PREFIX= scripts/deps build
	@scripts/deps programs dpkg-shlibdeps=dpkg-dev
	@rm -rf $(BUILD)/deb
	@$(MAKE) $(PARALLEL) install BUILD=$(BUILD)/system KAFKA_PREFIX= PREFIX=/usr \
		DESTDIR=$(BUILD)/deb/debian/weir
	@packaging/deb $(BUILD)/deb $(VERSION) $(BUILD)

# The whole file system of the container image.
image-root:
	@test -n '$(KAFKA_PREFIX)' || \
		{ echo 'The image needs a current librdkafka: install micromamba, then `make deps`.' >&2; exit 1; }
	@rm -rf $(BUILD)/image
	@$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/image >/dev/null
	@packaging/image-root $(BUILD)/image $(KAFKA_PREFIX)

.PHONY: install deb image-root
