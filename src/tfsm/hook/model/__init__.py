"""The run and its mode, and the small types that all rooms use."""
