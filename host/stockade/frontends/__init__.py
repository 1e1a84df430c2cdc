"""Front ends draw events and answer questions."""
