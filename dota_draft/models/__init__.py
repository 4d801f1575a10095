"""Networks with one signature, and the saved-model format."""
