"""The IDE: its run configurations, its build and its debugger."""
