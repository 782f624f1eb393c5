"""A CT's page, tables and exports."""
