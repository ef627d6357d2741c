# The first edition's chapters are data for the tests of `lab --update`, not for nbval.
collect_ignore = ["first_edition"]
