"""What the library offers: models, maps, evaluation and reports."""
