"""Settings, and the files that people edit."""
