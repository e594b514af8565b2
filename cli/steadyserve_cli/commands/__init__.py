"""The commands and their options. Importing them loads only click: each imports its job when it runs."""
