"""Every use of other libraries' private names."""
