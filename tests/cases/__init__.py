"""The casebook: known causes, planted in real programs. `make test-cases` runs it."""
