"""`nearfit serve`: a model or a map behind HTTP, and the review page."""
