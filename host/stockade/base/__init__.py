"""The types that every layer uses: errors, events, questions, settings and text."""
