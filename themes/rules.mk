# Each theme is compiled in as a name and its YAML text.
THEMES := $(sort $(wildcard themes/*.yaml))
GENERATED += build/generated/themes.h

build/generated/themes.h: $(THEMES) themes/rules.mk
	@mkdir -p $(@D)
	@for file in $(THEMES); do \
		echo "{\"$$(basename $$file .yaml)\","; sed 's/["\\]/\\&/g; s/.*/"&\\n"/' $$file; echo '},'; \
	done >$@.$$$$ && mv $@.$$$$ $@
