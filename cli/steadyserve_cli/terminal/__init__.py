"""How the commands read their options and print their results."""
