"""The recipe that turns a table's rows, old or new, into the arrays that a model reads."""
