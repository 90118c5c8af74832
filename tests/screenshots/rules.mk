.PHONY: screenshots
screenshots:
	@sh .ci/packages install build test
	@$(MAKE) -s --no-print-directory all
	tests/venv python tests/screenshots/render.py $(ARGS)
