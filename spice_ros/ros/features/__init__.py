"""Optional features of the parser node."""
