"""For those who write extensions: scaffolds, and the test kit. pytest imports this, so it stays empty."""
