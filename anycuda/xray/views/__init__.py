"""How reports and estimates show themselves in a notebook."""
