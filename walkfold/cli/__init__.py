"""The command line: parsing and printing only, a module for each command."""
