"""The stored examples as vectors, and the search among them."""
